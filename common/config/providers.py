"""The providers that `[llm] provider` can name. Every process reads this, so it imports no library."""

from typing import NamedTuple


class Provider(NamedTuple):
    name: str  # pydantic-ai's
    url: str
    keys: tuple[str, ...]  # its usual variables
    url_variable: str = ""  # the variable with which its own clients are sent elsewhere


_OPENAI = Provider("openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL")
_AZURE = Provider("azure", "", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT")
_GEMINI = Provider(
    "google",
    "https://generativelanguage.googleapis.com",
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "GOOGLE_GEMINI_BASE_URL",
)
_QWEN = Provider(
    "alibaba",
    "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    ("DASHSCOPE_API_KEY", "ALIBABA_API_KEY"),
)
_KIMI = Provider("moonshotai", "https://api.moonshot.ai/v1", ("MOONSHOT_API_KEY", "MOONSHOTAI_API_KEY"))

# The first name for an address is the one that a bare `url` there is taken for.
PROVIDERS = {
    "openai": _OPENAI,
    "openai-chat": _OPENAI._replace(name="openai-chat"),
    "openai-responses": _OPENAI,
    "azure": _AZURE,
    "azure-responses": _AZURE._replace(name="azure-responses"),
    "anthropic": Provider(
        "anthropic", "https://api.anthropic.com", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL"
    ),
    "gemini": _GEMINI,
    "google": _GEMINI,
    "deepseek": Provider("deepseek", "https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",)),
    "qwen": _QWEN,
    "alibaba": _QWEN,
    "kimi": _KIMI,
    "moonshotai": _KIMI,
    "openrouter": Provider("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "groq": Provider("groq", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
    "mistral": Provider("mistral", "https://api.mistral.ai/v1", ("MISTRAL_API_KEY",)),
    "xai": Provider("xai", "https://api.x.ai/v1", ("XAI_API_KEY",)),
    "zai": Provider("zai", "https://api.z.ai/api/paas/v4", ("ZAI_API_KEY",)),
    "cerebras": Provider("cerebras", "https://api.cerebras.ai/v1", ("CEREBRAS_API_KEY",)),
    "crusoe": Provider("crusoe", "https://api.inference.crusoecloud.com/v1", ("CRUSOE_API_KEY",)),
    "fireworks": Provider("fireworks", "https://api.fireworks.ai/inference/v1", ("FIREWORKS_API_KEY",)),
    "meta": Provider("meta", "https://api.meta.ai/v1", ("META_API_KEY",)),
    "nebius": Provider("nebius", "https://api.studio.nebius.com/v1", ("NEBIUS_API_KEY",)),
    "ovhcloud": Provider(
        "ovhcloud", "https://oai.endpoints.kepler.ai.cloud.ovh.net/v1", ("OVHCLOUD_API_KEY",)
    ),
    "sambanova": Provider("sambanova", "https://api.sambanova.ai/v1", ("SAMBANOVA_API_KEY",)),
    "together": Provider("together", "https://api.together.xyz/v1", ("TOGETHER_API_KEY",)),
    "vercel": Provider("vercel", "https://ai-gateway.vercel.sh/v1", ("VERCEL_AI_GATEWAY_API_KEY",)),
    "ollama": Provider("ollama", "http://localhost:11434/v1", ()),
}
