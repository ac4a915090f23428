# Base. Uniswap's addresses are those of @uniswap/sdk-core 7.22.0 and universal-router-sdk 5.13.1; the RPC
# limits are from public reports. Never run against the chain itself: `referee doctor --network base` checks it.
name: base
chain_id: 8453
block_time_s: 0.2
explorer: https://basescan.org
l1_fee: op

rpc:
  # mainnet.base.org is reported to refuse every log query, so it is only the fallback.
  urls: [https://base-rpc.publicnode.com, https://mainnet.base.org]
  urls_env: REFEREE_BASE_RPC
  requests_per_s: 3
  batch_size: 10
  log_span: 500
  log_span_no_address: 500
  log_span_one_value: 500
  log_results: 10000
  max_head_age_s: 60

weth: 0x4200000000000000000000000000000000000006
stable: 0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913  # USDC
stable_decimals: 6
permit2: 0x000000000022D473030F116dDEE9F6B43aC78BA3
universal_router: 0xfdf682f51fe81aa4898f0ae2163d8a55c127fbc7  # 2.1.1

v2:
  factory: 0x8909dc15e40173ff4699343b6eb8132c65e18ec6
  router: 0x4752ba5dbc23f44d87826276bf6fd6b1c372ad24
v3:
  factory: 0x33128a8fC17869897dcE68Ed026d694621f6FDfD
  quoter: 0x3d4e44Eb1374240CE5F1B871ab261CD16335B76a
  position_manager: 0x03a520b32C04BF3bEEf7BEb72E919cf822Ed34f1
v4:
  pool_manager: 0x498581ff718922c3f8e6a244956af099b2652b2b
  state_view: 0xa3c0c9b65bad0b08107aa264b0f3db444b867a71
  quoter: 0xe1a6c5803e3c44368b171bd680c7d32dfc92ca47
  position_manager: 0x7c5f5a4bbd8fd63184577525326123b519429bdc

aggregators:
  - name: kyberswap
    url: https://aggregator-api.kyberswap.com/base/api/v1
    router: 0x6131B5fae19EA4f9D964eAc0408E4408b66337b5
  - name: "0x"
    url: https://api.0x.org
    key_env: ZEROX_API_KEY
