# Robinhood Chain. Gathered from public sources and never run against the chain itself:
# `referee doctor --network robinhood` checks it.
name: robinhood
chain_id: 4663
block_time_s: 0.1
explorer: https://robinhoodchain.blockscout.com
l1_fee: arbitrum

rpc:
  urls: [https://rpc.mainnet.chain.robinhood.com]
  urls_env: REFEREE_ROBINHOOD_RPC
  requests_per_s: 3
  batch_size: 100
  log_span: 100000
  log_span_no_address: 30000
  log_span_one_value: 10000000
  log_results: 10000
  max_head_age_s: 30

weth: 0x0Bd7D308f8E1639FAb988df18A8011f41EAcAD73
stable: 0x5fc5360D0400a0Fd4f2af552ADD042D716F1d168  # USDG
stable_decimals: 6
permit2: 0x000000000022D473030F116dDEE9F6B43aC78BA3
universal_router: 0x8876789976decbfcbbbe364623c63652db8c0904  # 2.1.1

v2:
  factory: 0x8bceaa40b9acdfaedf85adf4ff01f5ad6517937f
  router: 0x89e5db8b5aa49aa85ac63f691524311aeb649eba
  block: 8928
v3:
  factory: 0x1f7d7550b1b028f7571e69a784071f0205fd2efa
  quoter: 0x33e885ed0ec9bf04ecfb19341582aadcb4c8a9e7
  position_manager: 0x73991a25c818bf1f1128deaab1492d45638de0d3
  block: 8930
v4:
  pool_manager: 0x8366a39cc670b4001a1121b8f6a443a643e40951
  state_view: 0xf3334192d15450cdd385c8b70e03f9a6bd9e673b
  quoter: 0x8dc178efb8111bb0973dd9d722ebeff267c98f94
  position_manager: 0x58daec3116aae6d93017baaea7749052e8a04fa7
  block: 9070
pons:
  factory: 0x7eD598BcEf8bd9Edd8C97A195C6d13f40801EC7e
  hook: 0xE5e702641Ea86F4ae6cC3cDaeD2B886f976Be044
  block: 26841846

aggregators:
  - name: kyberswap
    url: https://aggregator-api.kyberswap.com/robinhood/api/v1
    router: 0x6131B5fae19EA4f9D964eAc0408E4408b66337b5
  - name: "0x"
    url: https://api.0x.org
    key_env: ZEROX_API_KEY
