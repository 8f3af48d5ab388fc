"""Every provider but Ollama, through pydantic-ai's model layer. Importing this takes over a second."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, cast

import genai_prices
import httpx2
import openai
from pydantic_ai import exceptions as x
from pydantic_ai import messages as m
from pydantic_ai._model_errors import google_status_error
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.tools import ToolDefinition

from switchboard.common.config.providers import PROVIDERS
from switchboard.common.errors import ModelError
from switchboard.common.llm.endpoint import MEANS_TEMPERATURE, Endpoint
from switchboard.common.llm.exchange import (
    Backend,
    BadToolCall,
    Ending,
    OnText,
    Part,
    Refused,
    Request,
    ToolCall,
    Unavailable,
)
from switchboard.common.llm.history import history_of, state_of
from switchboard.common.llm.schemas import is_strict, with_items
from switchboard.common.llm.tools import asking_for_json
from switchboard.common.text import as_text

_CONTEXT = 32_768  # if neither the server nor the library says
# The library reaches these only through further SDKs, or their own API is not the one at a bare `url`.
_COMPATIBLE = ("", "groq", "mistral", "xai", "ollama")
_NATIVE = ("anthropic", "google")
# Nothing is known of such a server, so it gets what we mean, and may refuse it.
_ANY_SERVER = OpenAIModelProfile(
    json_schema_transformer=None,
    supports_json_schema_output=True,
    supports_json_object_output=True,
    supports_inline_system_prompts=True,
    openai_chat_supports_max_completion_tokens=False,
)


class Library(Backend):
    """Slow to create, so that is done in a thread."""

    def __init__(self, endpoint: Endpoint, model: str, context: int | None, parameters: int | None) -> None:
        at_host = (each.name for each in PROVIDERS.values() if httpx2.URL(each.url).host == endpoint.host)
        self.vendor = endpoint.provider or next((name for name in at_host if name != "ollama"), "")
        self.endpoint = endpoint
        self.library = _model(endpoint, self.vendor, model)
        provider = self.vendor.partition("-")[0]
        context = context or self.library.context_window or _usual_context(model) or _CONTEXT
        super().__init__(provider, model, context, parameters)

    def optional(self, request: Request) -> list[Part]:
        is_chat = isinstance(self.library, OpenAIChatModel)
        present: dict[Part, object] = {
            "max_tokens": is_chat and request.max_tokens,
            "temperature": request.temperature is not None,
            "tools": is_chat and request.tools,
            "stream_options": is_chat and self.vendor in _COMPATIBLE,
        }
        return [*self._formats(request), *(part for part in present if present[part])]

    def estimate(self, ending: Ending) -> float | None:
        if self.is_free or not self.provider:  # what an unknown host charges is unknown
            return super().estimate(ending)
        tokens = genai_prices.Usage(
            input_tokens=ending.prompt_tokens,
            cache_read_tokens=ending.cached_tokens,
            cache_write_tokens=ending.cache_writes,
            output_tokens=ending.completion_tokens,
        )
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(tokens, self.model, provider_id=self.provider).total_price)
        return None

    def drops_temperature(self) -> bool:
        return self.endpoint.has_missed_temperature

    async def stream(self, request: Request, on_text: OnText, ending: Ending) -> None:
        async with aclosing(self._pieces(request, ending)) as pieces:
            async for piece in pieces:
                on_text(piece)

    async def _pieces(self, request: Request, ending: Ending) -> AsyncGenerator[str]:
        """Apart from `stream`, so that an error of its listener is never taken for the server's."""
        form = next((each for each in self._formats(request) if each not in request.without), None)
        is_enforced = request.schema is None or form in ("a strict schema", "a schema")
        history = history_of(request.messages if is_enforced else asking_for_json(request))
        try:
            async with model_request_stream(
                self.library,
                history,
                model_settings=cast(Any, self._settings(request)),
                model_request_parameters=_parameters(request, form),
                instrument=False,
            ) as stream:
                try:
                    async for event in stream:
                        match event:
                            case (
                                m.PartStartEvent(part=m.TextPart(content=text))
                                | m.PartDeltaEvent(delta=m.TextPartDelta(content_delta=text))
                            ):
                                yield text
                finally:
                    _note_so_far(stream.get(), ending)
                self._note_end(stream.get(), ending)
        except (x.AgentRunError, x.UserError, httpx2.HTTPError) as error:
            raise self._explained(error) from None
        except (AttributeError, TypeError, ValueError) as error:  # the library trusts a reply's shape
            raise self.endpoint.broken(f"it cannot be read ({error})") from None

    def _formats(self, request: Request) -> list[Part]:
        """The ways to ask for JSON that suit this model and schema, best first."""
        if request.schema is None:
            return []
        profile, is_object = self.library.profile, request.schema.get("type") == "object"
        formats: list[Part] = []
        if profile.get("supports_json_schema_output"):
            if is_object and is_strict(request.schema):
                formats.append("a strict schema")
            elif self.endpoint.provider != "anthropic":  # which has no other kind
                formats.append("a schema")
        if is_object and profile.get("supports_json_object_output"):
            formats.append("JSON mode")
        return formats

    def _settings(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {}
        if "max_tokens" in request.without and request.max_tokens:
            body |= {"max_tokens": openai.omit, "max_completion_tokens": request.max_tokens}
        if "stream_options" in request.without:
            body["stream_options"] = openai.omit
        temperature = None if "temperature" in request.without else request.temperature
        headers = {"X-Switchboard-Phase": request.phase} if request.phase else {}
        if temperature is not None:
            headers[MEANS_TEMPERATURE] = "yes"
        settings = {
            "max_tokens": request.max_tokens,
            "temperature": temperature,
            "thinking": self.endpoint.settings.reasoning,
            "cache": bool(self.vendor),
            "max_retries": None if self.endpoint.provider == "google" else 0,
            "extra_headers": headers or None,
            "extra_body": body or None,
            "openai_store": False if isinstance(self.library, OpenAIResponsesModel) else None,
        }
        return {name: value for name, value in settings.items() if value is not None}

    def _note_end(self, response: m.ModelResponse, ending: Ending) -> None:
        details, reason = response.provider_details or {}, response.finish_reason
        has_no_end = reason is None and not isinstance(self.library, OpenAIChatModel)
        if reason == "error" or has_no_end:
            raise self.endpoint.broken(details.get("finish_reason") or "the connection closed")
        ending.truncated, ending.state = reason == "length", state_of(response)
        ending.cost = details.get("cost")  # OpenRouter says what it charged
        if reason == "content_filter":
            ending.withheld = self.endpoint.quote(
                details.get("refusal") or details.get("finish_reason", reason)
            )

    def _explained(self, error: Exception) -> ModelError:
        endpoint = self.endpoint
        if isinstance(error, x.ModelConnectionError | httpx2.HTTPError) and not hasattr(error, "status_code"):
            return endpoint.lost(error)
        if not isinstance(error, x.ModelAPIError):
            return endpoint.broken(error) if isinstance(error, x.AgentRunError) else self._refused(error)
        error = _unlisted(error)
        said, code = endpoint.quote(error.body or error.message), error.provider_error_code
        status = 401 if isinstance(error, x.ModelAuthenticationError) else getattr(error, "status_code", None)
        if isinstance(error, x.ModelQuotaExceededError):
            return Unavailable(
                f"The quota or credit at {endpoint.name} is spent ({said}). Add more, or change models.",
                retryable=False,
            )
        if code == "tool_use_failed":
            return BadToolCall(f"The model's tool call was not valid: {said}.", wait=0)
        if status == 413 and code == "rate_limit_exceeded":
            return endpoint.fatal(
                f"One request is over your plan's tokens per minute at {endpoint.name} ({said}). "
                "Raise the plan, or set `context` under [llm] in config.toml below that limit."
            )
        is_too_long = status == 413 or error.provider_error_type == "exceed_context_size_error"
        if is_too_long or isinstance(error, x.ModelContextWindowExceededError):
            return endpoint.fatal(
                f"The prompt is too long for the model at {endpoint.name} ({said}). "
                "Set `context` under [llm] in config.toml to the model's size, or give it less."
            )
        if status:
            status = 404 if isinstance(error, x.ModelNotFoundError) else status
            return endpoint.failure(status, said, self.model, error.retry_after)
        return (
            self._refused(said) if isinstance(error, x.ModelRequestRejectedError) else endpoint.broken(said)
        )

    def _refused(self, reason: object) -> Refused:
        return Refused(f"{self.model} takes no such request: {self.endpoint.quote(reason)}.", retryable=False)


def _note_so_far(response: m.ModelResponse, ending: Ending) -> None:
    usage = response.usage
    ending.has_begun, ending.thinking = True, response.thinking or ""
    ending.prompt_tokens, ending.completion_tokens = usage.input_tokens, usage.output_tokens
    ending.cached_tokens, ending.cache_writes = usage.cache_read_tokens, usage.cache_write_tokens
    ending.tool_calls = [
        ToolCall(call.tool_call_id, call.tool_name, as_text(call.args) or "{}")
        for call in response.tool_calls
    ]


def _model(endpoint: Endpoint, vendor: str, name: str) -> Model:
    key = endpoint.key or "none"  # local servers need none, but the clients do
    # The library would put an invisible character into text such as <|im_end|>, and a model would copy it.
    profile = OpenAIModelProfile(may_tokenize_special_tokens_in_content=False)
    is_compatible = endpoint.provider not in _NATIVE and vendor in (*_COMPATIBLE, *_NATIVE)
    if is_compatible or vendor.startswith("azure"):  # the model's name may say nothing
        profile["supports_thinking"] = True
    if vendor == "deepseek":
        profile["openai_chat_thinking_false_body"] = {"thinking": {"type": "disabled"}}
    options: dict[str, Any]
    if endpoint.provider == "google":
        options = {"client": _google_client(endpoint, key)}
    elif endpoint.provider == "anthropic":
        options = {"api_key": key, "base_url": endpoint.url, "http_client": endpoint.client}
    else:
        client = openai.AsyncOpenAI(base_url=endpoint.url, api_key=key, http_client=endpoint.client)
        options = {"openai_client": client}
    if is_compatible:
        compatible = OpenAICompatibleProvider(vendor or "openai-compatible", **options)
        return OpenAIChatModel(name, provider=compatible, profile=profile | _ANY_SERVER)
    provider = infer_provider_class(vendor)(**options)
    kind: Any = (
        type(infer_model(f"{vendor}:{name}", lambda _: provider)) if endpoint.provider else OpenAIChatModel
    )
    return cast(Model, kind(name, provider=provider, profile=profile))


def _google_client(endpoint: Endpoint, key: str) -> object:
    """Left alone, it builds a blocking client too, which reads the proxy variables and fails on some."""
    from google.genai import Client, types

    options = types.HttpOptions(
        base_url=endpoint.url,
        api_version="v1beta",
        timeout=int(endpoint.settings.timeout * 1000),
        httpx_async_client=endpoint.client,
        httpx_client=httpx2.Client(transport=httpx2.BaseTransport(), trust_env=False),
    )
    return Client(vertexai=False, api_key=key, http_options=options)


def _usual_context(model: str) -> int | None:
    """What the model has at its maker's."""
    with suppress(LookupError, ValueError):
        return genai_prices.calc_price(genai_prices.Usage(), model.rpartition("/")[2]).model.context_window
    return None


def _parameters(request: Request, form: Part | None) -> ModelRequestParameters:
    tools = [
        ToolDefinition(
            name=each["name"],
            description=each.get("description"),
            parameters_json_schema=with_items(each.get("parameters") or {"type": "object", "properties": {}}),
            strict=bool(each.get("strict")),
        )
        for each in (tool["function"] for tool in request.tools or [])
    ]
    if request.schema is None or form is None:
        return ModelRequestParameters(function_tools=tools)
    name, strict = request.phase or "reply", form == "a strict schema"
    return ModelRequestParameters(
        function_tools=tools,
        output_mode="prompted" if form == "JSON mode" else "native",
        output_object=OutputObjectDefinition(request.schema, name=name, strict=strict),
        prompted_output_template=False,
    )


def _unlisted(error: x.ModelAPIError) -> x.ModelAPIError:
    """Gemini's compatible endpoint sends its native error in a list."""
    match error:
        case x.ModelHTTPError(body=[{"error": dict(inner)} as body]):
            return google_status_error(
                error.model_name,
                status_code=error.status_code,
                status=inner.get("status"),
                message=inner.get("message"),
                body=body,
                headers=error.headers,
            )
    return error
