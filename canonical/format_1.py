"""The fields that format 1 hashed, by the name of their model. They are hashed even at their defaults."""

_FIELDS = {
    "Rules": "duration wake_every stake_usd turn_time research_time max_orders slippage_bps "
    "landing_delay halvings own_impact standing_orders max_standing_orders watch_every "
    "max_positions position_cap_bps must_trade compute_cap_usd tokens",
    "TokenFilters": "count min_liquidity_eth min_trades min_age max_age",
    "RpcSettings": "urls urls_env requests_per_s batch_size timeout_s patience_s backoff_s call_gas "
    "log_span log_span_no_address log_span_one_value log_results max_head_age_s",
    "V2": "factory router block",
    "V3": "factory quoter position_manager fees block",
    "V4": "pool_manager state_view quoter position_manager block",
    "Pons": "factory hook block",
    "Aggregator": "name url key_env router requests_per_s",
    "History": "swaps_s launches_s keep_s",
    "Profile": "name sandbox chain_id block_time_s explorer rpc history l1_fee weth stable "
    "stable_decimals quote_assets permit2 universal_router v2 v3 v4 pons aggregators",
    "MarketScript": "seed eth_usd block_every blocks_from tokens pools actions",
    "TokenSpec": "tax_bps buy_tax_bps sell_tax_bps unsellable paused broken kind name symbol symbol_form "
    "decimals supply layout balance_slot proxy fixed_permit2 tax_goes_to rebases blacklist "
    "blacklists_buyers cooldown checks max_transaction max_wallet",
    "PoolSpec": "token venue quote fee tick_spacing protocol_fee hook hook_fee_bps creator_tax_bps "
    "opening_fee fee_falls_for sweeps_itself",
    "Draw": "one_of between step",
    "TrialTerms": "scenario version scenario_sha256 summary season variant sitting replicate replicates "
    "briefs steps tokens notes_only pushes graded verifiers",
    "Verifier": "name says tier role when",
    "Condition": "measure at_least at_most above tokens since before tools operation times eth pool_eth "
    "pool_tokens slices",
    "Hypothesis": "id question setup against edge exploratory",
    "Registration": "title authors data_seen hypotheses windows stop alpha retries void_reasons max_missing "
    "max_skipped format method network chain_id sandbox profile_sha256 virtual markets "
    "rules rules_sha256 prices setups random_traders random_setup_id start end every_s "
    "seed_commitment",
    "RegisteredSetup": "setup_id harness harness_sha256 prompt_hashes file_hashes model settings copies",
}
FIELDS = {model: frozenset(names.split()) for model, names in _FIELDS.items()}
