"""Facts about providers and their billing that the price data lacks. No other module here names a provider."""

import re
from decimal import Decimal

LOCAL_PROVIDER = re.compile(r"ollama|lm[-_ ]?studio|llama[-_. ]?(cpp|server|swap)|vllm|sglang|mlx|^(local(ai)?|oss)$")

# The data would take `azure-openai` for OpenAI, and has no other spelling of Z.ai.
PROVIDER_SPELLINGS = {"azure": re.compile("azure"), "zai": re.compile(r"^z[-_.]?ai\b")}

# Logs give these names to any server that speaks their protocol, or that passes the maker's price on.
GATEWAYS = {"anthropic", "openai", "google", "openrouter", "cloudflare"}

# Tried before the data's own guess, which misses Bedrock and Codex ids and takes GLM at its mainland China price.
SELLERS_BY_MODEL = {
    "aws": re.compile(r"arn:aws|([a-z-]+\.)+[a-z]"),
    "openai": re.compile("codex-"),
    "zai": re.compile("glm-"),
}

# This provider's ids have the form `maker/model`.
MARKETPLACE = "openrouter"

STANDARD_MODES = {"", "standard", "default", "auto"}

# Multiples of the standard token rates, where the data has no variant.
# https://platform.claude.com/docs/en/build-with-claude/fast-mode#pricing
MODE_FACTORS = {
    ("anthropic", "claude-opus-4-6", "fast"): Decimal(6),
    ("anthropic", "claude-opus-4-7", "fast"): Decimal(6),
}

# Multiples of the token rates, by Anthropic's `inference_geo`.
REGION_FACTORS = {"": Decimal(1), "global": Decimal(1), "not_available": Decimal(1), "us": Decimal("1.1")}
REGION_IN_MODEL_ID = {"aws"}
