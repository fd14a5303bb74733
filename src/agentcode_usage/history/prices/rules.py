"""Facts about providers and their billing that the price data lacks. No other module here names a provider."""

import re
from decimal import Decimal

LOCAL_PROVIDER = re.compile(r"ollama|lm[-_ ]?studio|llama[-_. ]?(cpp|server|swap)|vllm|sglang|mlx|^(local(ai)?|oss)$")

# The data would take `azure-openai` for OpenAI, and lacks the other spellings.
PROVIDER_SPELLINGS = {
    "azure": re.compile("azure"),
    "zai": re.compile(r"^z[-_.]?ai\b"),
    "opencode-go": re.compile(r"^opencode[-_ ]?go$"),
    "opencode": re.compile(r"^opencode[-_ ]?zen$"),
    "nvidia": re.compile(r"^nvidia[-_ ]?nim$"),
    "fireworks": re.compile(r"^fireworks[-_]ai$"),
    "novita": re.compile(r"^novita[-_]ai$"),
    "together": re.compile(r"^togetherai$"),
}

# Logs give these names to any server that speaks their protocol, so they say nothing of who served the model.
PROTOCOLS = {"anthropic", "openai", "google"}

# Makers whose servers answer to another maker's model name with a model of their own.
OWN_MODELS_ONLY = {"deepseek", "minimax", "moonshotai", "x-ai", "zai", "zhipuai"}

# Subscriptions. A model that one includes, and so lists without rates, has the maker's rate and is not free.
PLANS = {"github-copilot"}

# Kimi's plan calls `kimi-k2.6` `k2p6`, and `kimi-k3` with a smaller context `k3-256k`.
KIMI_PLAN_ID = re.compile(r"(?P<model>k\d[-.\w]*?)(-\d+k)?")

# Of `provider/model`: OpenRouter's free ids through any gateway, OpenCode's, and all of NVIDIA's trial.
FREE_MODEL = re.compile(r":free$|^openrouter/(openrouter/)?free$|^opencode(-go)?/.*-free$|^nvidia/")

# In `nvidia/model` the prefix names the maker. Only in `nvidia/maker/model` does it name the host.
HOSTS_THAT_ARE_MAKERS = {"nvidia"}

# Other providers charge for the models that these makers give away.
MAKERS_WITH_FREE_MODELS = {"google", "zai", "zhipuai"}

# Tried before the data's own guess, which misses these ids and takes GLM at its mainland China price.
SELLERS_BY_MODEL = {
    "aws": re.compile(r"arn:aws|([a-z-]+\.)+[a-z]"),
    "openai": re.compile("codex-"),
    "zai": re.compile("glm-"),
    "alibaba": re.compile("qwen"),
    "stepfun": re.compile("step-"),
    "xiaomi": re.compile("mimo-"),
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

# A one-hour cache write as a multiple of the input rate, where a seller of these models lists only five-minute writes.
ONE_HOUR_WRITE_FACTORS = {"claude": Decimal(2)}

# Multiples of the token rates, by Anthropic's `inference_geo`.
REGION_FACTORS = {"": Decimal(1), "global": Decimal(1), "not_available": Decimal(1), "us": Decimal("1.1")}
REGION_IN_MODEL_ID = {"aws"}
