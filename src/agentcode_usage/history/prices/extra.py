"""List prices of coding models that genai-prices lacks, as models.dev gave them in 2026.

Never remove a model, since old logs name it. Add none whose weights people run locally under the same name.
"""

from decimal import Decimal

from agentcode_usage.history.prices.catalog import Clause, Model, Prices, Tier, Tiered

_Rates = tuple[float, ...]
"""USD per million tokens of input, output, cache reads and cache writes, as far as they are listed."""

FREE: _Rates = (0, 0)

# A dict has the rates for prompts above each size.
_LISTED: dict[str, dict[str, _Rates | dict[int, _Rates]]] = {
    "alibaba": {
        "qwen-flash": {0: (0.05, 0.4, 0.01, 0.0625), 256_000: (0.25, 2, 0.05, 0.3125)},
        "qwen-max": (1.6, 6.4),
        "qwen-plus": {0: (0.4, 1.2, 0.08, 0.5), 256_000: (1.2, 3.6, 0.24, 1.5)},
        "qwen3-coder-flash": {
            0: (0.3, 1.5, 0.06, 0.375),
            32_000: (0.5, 2.5, 0.1, 0.625),
            128_000: (0.8, 4, 0.16, 1),
            256_000: (1.6, 9.6, 0.32, 2),
        },
        "qwen3-coder-plus": (1, 5),
        "qwen3-max": (1.2, 6),
        "qwen3.5-flash": (0.1, 0.4, 0.01, 0.125),
        "qwen3.5-plus": {0: (0.4, 2.4), 256_000: (0.5, 3)},
        "qwen3.6-flash": {0: (0.25, 1.5, 0.025, 0.3125), 256_000: (1, 4, 0.1, 1.25)},
        "qwen3.6-max-preview": (1.3, 7.8, 0.13, 1.625),
        "qwen3.6-plus": {0: (0.5, 3, 0.05, 0.625), 256_000: (2, 6, 0.2, 2.5)},
        "qwen3.7-flash": {
            0: (0.03, 0.13, 0.006, 0.0375),
            32_000: (0.1, 0.4, 0.02, 0.125),
            256_000: (0.2, 0.8, 0.04, 0.25),
        },
        "qwen3.7-max": (2.5, 7.5, 0.5, 3.125),
        "qwen3.7-plus": {0: (0.4, 1.6, 0.08, 0.5), 256_000: (1.2, 4.8, 0.24, 1.5)},
        "qwen3.8-flash": (0.15, 0.47, 0.016, 0.2),
        "qwen3.8-max": (2, 6, 0.25, 2.5),
    },
    "deepseek": {"deepseek-v4-flash-vision-exp": (0.15, 0.6, 0.003)},
    "google": {"gemma-4-26b-a4b-it": FREE, "gemma-4-31b-it": FREE},
    "mistral": {"devstral-latest": (0.4, 2), "devstral-medium-2507": (0.4, 2), "devstral-medium-latest": (0.4, 2)},
    "openai": {
        "gpt-5.3-codex-spark": (1.75, 14, 0.175),
        "gpt-daybreak-blue-latest": {0: (4, 20, 0.4, 5), 272_000: (8, 30, 0.8, 10)},
        "gpt-daybreak-red-latest": (12.5, 75, 1.25, 15.625),
    },
    "opencode": {
        "big-pickle": FREE,
        "deepseek-v4-flash-vision-exp": (0.14, 0.28, 0.028),
        "deepseek-v4.1-flash": (0.3, 1.2, 0.006),
        "gemini-3-flash": (0.5, 3, 0.05),
        "gemini-3-pro": {0: (2, 12, 0.2), 200_000: (4, 18, 0.4)},
        "gemini-3.1-pro": {0: (2, 12, 0.2), 200_000: (4, 18, 0.4)},
        "grok-code": FREE,
        "qwen3-coder": (0.45, 1.8),
        "qwen3.5-plus": (0.2, 1.2, 0.02, 0.25),
        "qwen3.6-plus": (0.5, 3, 0.05, 0.625),
    },
    "opencode-go": {
        "deepseek-v4.1-flash": (0.15, 0.6, 0.003),
        "gemini-4-argon-contributor": (4, 20, 0.2),
        "hy3": (0.14, 0.58, 0.035),
        "hy4": (0.834, 2.501, 0.042),
        "hy4-preview": (0.834, 2.501, 0.042),
        "longcat-2.0": (0.3, 1.2, 0.006),
        "mimo-v2-omni": (0.4, 2, 0.08),
        "mimo-v2-pro": {0: (1, 3, 0.2), 200_000: (2, 6, 0.4)},
        "qwen3.5-plus": (0.2, 1.2, 0.02, 0.25),
        "qwen3.7-plus": {0: (0.4, 1.6, 0.04, 0.5), 256_000: (1.2, 4.8, 0.12, 1.5)},
        "qwen4-max": (1.5, 4.5, 0.075, 1.875),
        "space-bunny": (0.15, 0.6, 0.03),
    },
    "stepfun": {
        "step-3.5-flash": (0.1, 0.3, 0.02),
        "step-3.7-flash": (0.2, 1.15, 0.04),
        "step-5-preview": (1, 2.7, 0.1),
    },
    "xiaomi": {
        **dict.fromkeys(["mimo-v2-flash", "mimo-v2-omni", "mimo-v2.5", "mimo-v2.6-flash"], (0.14, 0.28, 0.0028)),
        **dict.fromkeys(["mimo-v2-pro", "mimo-v2.5-pro", "mimo-v2.6-pro"], (0.435, 0.87, 0.0036)),
        "mimo-v2.5-pro-ultraspeed": (1.305, 2.61, 0.0108),
        "mimo-v2.6-pro-ultraspeed": (4.35, 8.7, 0.036),
    },
    "zai": {
        **dict.fromkeys(["glm-4.5-flash", "glm-4.6v-flash", "glm-4.7-flash"], FREE),
        **dict.fromkeys(["glm-5-turbo", "glm-5v-turbo"], (1.2, 4, 0.24)),
    },
    "zhipuai": dict.fromkeys(["glm-4.5-flash", "glm-4.6v-flash", "glm-4.7-flash"], FREE),
}

PROVIDERS = _LISTED.keys()


def listed(provider: str, name: str) -> Model | None:
    rates = _LISTED.get(provider, {}).get(name)
    return None if rates is None else model(name, rates)


def model(name: str, rates: _Rates | dict[int, _Rates]) -> Model:
    by_size = rates if isinstance(rates, dict) else {0: rates}
    prices: Prices = {}
    for position, kind in enumerate(["input", "output", "cache_read", "cache_write"][: len(by_size[0])]):
        base, *higher = (Tier(size, Decimal(str(each[position]))) for size, each in by_size.items())
        prices[f"{kind}_mtok"] = Tiered(base.price, higher) if higher else base.price
    return Model(name, Clause(equals=name), prices)
