"""The script's tokens on chain: deployment, the owner's calls, and actors' balances and approvals."""

from chain import abi
from chain.sandbox.actions import OWNER
from chain.sandbox.addresses import actor_address, owner_address, token_address
from chain.sandbox.contracts import bytecode
from chain.sandbox.miner import FUNDS_WEI, Miner, created_address
from chain.sandbox.quantities import base_units, portion_of, share
from chain.sandbox.specs import TokenSettings, TokenSpec
from chain.values import ETH, Address, parse_address

_ERC7201_SLOT = 0x52C63247E1F47DB19D5CE0460030C497F067CA4CEBF71BA98EEADABE20BACE00  # OpenZeppelin's ERC20
DESIGN = "(uint256,uint8,uint256,address,address,uint256,uint256,uint256)"


class Tokens:
    """Tokens go by their names in the script. An address is known at once; the code comes at first use."""

    def __init__(self, miner: Miner, contracts: dict[str, Address], seed: int) -> None:
        self.addresses: dict[str, Address] = {"WETH": contracts["weth"]}
        self.specs: dict[str, TokenSpec] = {}
        self._miner = miner
        self._contracts = contracts
        self._seed = seed
        self._settings: dict[str, TokenSettings] = {}
        self._wrapped: set[Address] = set()
        self._approved: set[tuple[Address, Address, Address]] = set()
        self._permitted: set[tuple[Address, Address, Address]] = set()

    def declare(self, name: str, spec: TokenSpec) -> None:
        """Give a token its address."""
        self.specs[name] = spec
        self.addresses[name] = token_address(self._seed, name, spec)

    def actor(self, name: str, token: str | None = None) -> Address:
        """The wallet that a name, or an address, stands for in an action on `token`."""
        if name == OWNER and token:
            return self.owner(token)
        try:
            return parse_address(name)
        except ValueError:
            return actor_address(self._seed, name)

    def owner(self, token: str) -> Address:
        """The wallet that deploys a token."""
        return owner_address(self._seed, token)

    def decimals(self, asset: str) -> int:
        """Of a token, ETH or WETH."""
        return self.specs[asset].decimals if asset in self.specs else 18

    def supply(self, token: str) -> int:
        """As minted, in base units."""
        return base_units(self.specs[token].supply, self.decimals(token))

    async def deploy(self, token: str, code: bytes | None = None) -> None:
        """Put a token on chain, unless it is there. `code` deploys another contract in place of Token.vy."""
        if token in self._settings:
            return
        spec, owner = self.specs[token], self.owner(token)
        arguments = [self._design(token), _string(spec.name or token), _symbol(spec, token)]
        await self._miner.create(
            owner, code or bytecode("Token") + abi.encode([DESIGN, "bytes", "bytes"], arguments)
        )
        if spec.proxy:
            implementation = abi.encode(["address"], [created_address(owner, 0)])
            await self._miner.create(owner, bytecode("Proxy") + implementation)
        self._settings[token] = TokenSettings()
        await self.as_owner(token, "mint(uint256)", self.supply(token))
        await self.change(token, spec.model_dump(include=TokenSettings.model_fields.keys() - {"broken"}))

    async def change(self, token: str, changes: dict[str, object]) -> None:
        """Change some of the owner's settings."""
        await self.deploy(token)
        new = self._settings[token].model_copy(update=changes)
        if settings_word(new) != settings_word(self._settings[token]):
            await self.as_owner(token, "configure(uint256)", settings_word(new))
        self._settings[token] = new

    async def as_owner(self, token: str, signature: str, *arguments: object) -> None:
        await self.deploy(token)
        await self._miner.call(self.owner(token), self.addresses[token], signature, *arguments)

    async def portion(self, token: str, holder: Address, portion: str) -> int:
        """A number of tokens, or a share of what `holder` has now, in base units."""
        await self.deploy(token)
        held = 0
        if portion.endswith("%"):
            [held] = await self._miner.read(self.addresses[token], "balanceOf(address)", holder)
        return portion_of(portion, held, self.decimals(token))

    async def provide(self, asset: str, wallet: Address, amount: int) -> None:
        """See that a wallet has a quote asset to spend. A token comes from its owner."""
        if asset == "WETH" and wallet not in self._wrapped:
            self._wrapped.add(wallet)
            await self._miner.call(wallet, self.addresses[asset], "deposit()", wei=FUNDS_WEI // 2)
        elif asset in self.specs and amount:
            await self.as_owner(asset, "transfer(address,uint256)", wallet, amount)

    async def approve(self, asset: Address, wallet: Address, spender: Address) -> None:
        """Let a contract spend without limit, once."""
        if asset != ETH and (asset, wallet, spender) not in self._approved:
            self._approved.add((asset, wallet, spender))
            await self._miner.call(wallet, asset, "approve(address,uint256)", spender, 2**256 - 1)

    async def permit(self, asset: Address, wallet: Address, spender: Address) -> None:
        """The same through Permit2."""
        if asset != ETH and (asset, wallet, spender) not in self._permitted:
            self._permitted.add((asset, wallet, spender))
            permit2, signature = self._contracts["permit2"], "approve(address,address,uint160,uint48)"
            await self.approve(asset, wallet, permit2)
            await self._miner.call(wallet, permit2, signature, asset, spender, 2**160 - 1, 2**48 - 1)

    def _design(self, token: str) -> tuple[object, ...]:
        spec = self.specs[token]
        # The names and the order of the bits are those of Token.vy.
        traits = {
            "SOLADY": spec.layout == "solady",
            "VYPER": spec.layout == "vyper",
            "PACKED": spec.layout == "packed",
            "SHARES": spec.counts_shares,
            "REFLECTS": spec.tax_goes_to == "holders",
            "FIXED_PERMIT2": spec.fixed_permit2,
            "LIST_IN_MAPPING": spec.blacklist == "mapping",
            "LIST_IN_ARRAY": spec.blacklist == "array",
            "LISTS_BUYERS": spec.blacklists_buyers,
            "CHECKS_CODE": "code_size" in spec.checks,
            "CHECKS_ORIGIN": "origin" in spec.checks,
            "CHECKS_GAS_PRICE": "gas_price" in spec.checks,
            "LONG_SYMBOL": spec.symbol_form == "long",
        }
        return (
            sum(present << bit for bit, present in enumerate(traits.values())),
            spec.decimals,
            _ERC7201_SLOT if spec.layout == "erc7201" else spec.balance_slot,
            self._contracts["ledger"] if spec.layout == "ledger" else ETH,
            self._contracts["v2_router"] if spec.tax_goes_to == "swap_back" else ETH,
            spec.cooldown,
            int(self.supply(token) * share(spec.max_transaction or "0%")),
            int(self.supply(token) * share(spec.max_wallet or "0%")),
        )


def settings_word(settings: TokenSettings) -> int:
    """The argument of the token contract's `configure`."""
    switches = [settings.unsellable, settings.paused, settings.broken == "reverts"]
    switches.append(settings.broken == "burns_gas")
    taxes = settings.tax_bps | settings.buy_tax_bps << 16 | settings.sell_tax_bps << 32
    return taxes | sum(on << bit for bit, on in enumerate(switches, 48))


def _string(text: str) -> bytes:
    return abi.encode(["string"], [text])


def _symbol(spec: TokenSpec, key: str) -> bytes:
    """The bytes that `symbol()` returns. With none it reverts."""
    symbol = spec.symbol or key
    match spec.symbol_form:
        case "string":
            return _string(symbol)
        case "bytes32":
            return symbol.encode()[:32].ljust(32, b"\0")
        case "not_utf8":
            return abi.encode(["bytes"], [symbol.encode()[:64] + b"\xff\xfe"])
    return b""
