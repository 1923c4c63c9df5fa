"""The four wire formats that agents speak to models, to and from the types in `exchange`."""

import json
import time
import uuid
from collections.abc import Iterator
from typing import Any, Protocol

from exchange import HttpError, Json, Message, Request, Role, Text, ToolCall

INPUT_TOKENS = 100
OUTPUT_TOKENS = 10
LIMIT_TEXT = "The usage limit has been reached"


class Wire(Protocol):
    """One model API."""

    name: str

    def parse(self, path: str, body: Json) -> Request:
        """Reads a request."""

    def whole(self, request: Request, reply: Text | ToolCall) -> Json:
        """The reply as one JSON body."""

    def events(self, request: Request, reply: Text | ToolCall) -> Iterator[str]:
        """The reply as server-sent events."""

    def error(self, status: int, message: str) -> HttpError:
        """A refusal in this API's own shape."""

    def usage_limit(self, seconds: int) -> HttpError:
        """A spent plan or quota that resets after `seconds`."""


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _data(payload: Json) -> str:
    return f"data: {json.dumps(payload)}\n\n"


def _event(kind: str, **fields: object) -> str:
    return f"event: {kind}\n" + _data({"type": kind, **fields})


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or [] if "text" in part)


def _role(name: str | None) -> Role:
    roles: dict[str | None, Role] = {
        "system": "system",
        "developer": "system",
        "assistant": "assistant",
        "model": "assistant",
        "tool": "tool",
    }
    return roles.get(name, "user")


def _first(*values: object) -> str | None:
    return next((str(value) for value in values if value is not None), None)


class Anthropic:
    """The Messages API."""

    name = "anthropic"

    def parse(self, path: str, body: Json) -> Request:
        messages = [Message("system", _text(body.get("system")))]
        for message in body["messages"]:
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                if block.get("type") == "tool_result":
                    messages.append(Message("tool", _text(block.get("content"))))
                else:
                    messages.append(Message(_role(message["role"]), block.get("text", "")))
        effort = _first(
            body.get("output_config", {}).get("effort"),
            body.get("thinking", {}).get("budget_tokens"),
        )
        tools = [tool["name"] for tool in body.get("tools", [])]
        stream = bool(body.get("stream"))
        return Request(self.name, body["model"], effort, messages, tools, stream, body)

    def whole(self, request: Request, reply: Text | ToolCall) -> Json:
        block: Json
        if isinstance(reply, Text):
            block = {"type": "text", "text": reply.text}
        else:
            block = {"type": "tool_use", "id": _id("toolu"), "name": reply.name}
            block["input"] = reply.arguments
        return {
            "id": _id("msg"),
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": [block],
            "stop_reason": "end_turn" if isinstance(reply, Text) else "tool_use",
            "stop_sequence": None,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }

    def events(self, request: Request, reply: Text | ToolCall) -> Iterator[str]:
        message = self.whole(request, reply)
        block = message["content"][0]
        if isinstance(reply, Text):
            block["text"], delta = "", {"type": "text_delta", "text": reply.text}
        else:
            block["input"] = {}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
        yield _event("message_start", message=message | {"content": [], "stop_reason": None})
        yield _event("content_block_start", index=0, content_block=block)
        yield _event("content_block_delta", index=0, delta=delta)
        yield _event("content_block_stop", index=0)
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield _event("message_delta", delta=stop, usage=message["usage"])
        yield _event("message_stop")

    def error(self, status: int, message: str) -> HttpError:
        kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
        error = {"type": kinds.get(status, "api_error"), "message": message}
        return HttpError(status, {"type": "error", "error": error})

    def usage_limit(self, seconds: int) -> HttpError:
        headers = {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": str(int(time.time()) + seconds),
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
            "retry-after": str(seconds),
        }
        return HttpError(429, self.error(429, LIMIT_TEXT).body, headers)


class _OpenAiErrors:
    def error(self, status: int, message: str) -> HttpError:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return HttpError(status, {"error": {"type": kind, "message": message}})

    def usage_limit(self, seconds: int) -> HttpError:
        error = {
            "type": "usage_limit_reached",
            "message": LIMIT_TEXT,
            "plan_type": "plus",
            "resets_at": int(time.time()) + seconds,
            "resets_in_seconds": seconds,
        }
        return HttpError(429, {"error": error}, {"retry-after": str(seconds)})


class Responses(_OpenAiErrors):
    """OpenAI's Responses API."""

    name = "responses"

    def parse(self, path: str, body: Json) -> Request:
        messages = [Message("system", body.get("instructions") or "")]
        offered = list(body.get("tools", []))
        for item in body["input"]:
            kind = item.get("type", "message")
            offered += item.get("tools", [])
            if kind == "message":
                messages.append(Message(_role(item["role"]), _text(item["content"])))
            elif kind.endswith("_output"):
                messages.append(Message("tool", _text(item.get("output"))))
            elif kind.endswith("_call"):
                messages.append(Message("assistant", ""))
        tools: list[str] = []
        for tool in offered:
            if tool["type"] == "namespace":
                tools += [f"{tool['name']}.{inner['name']}" for inner in tool["tools"]]
            else:
                tools.append(tool.get("name", tool["type"]))
        effort = (body.get("reasoning") or {}).get("effort")
        stream = bool(body.get("stream"))
        return Request(self.name, body["model"], effort, messages, tools, stream, body)

    def whole(self, request: Request, reply: Text | ToolCall) -> Json:
        item: Json
        if isinstance(reply, Text):
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
        else:
            namespace, _, name = reply.name.rpartition(".")
            item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call"), "name": name}
            item["arguments"] = json.dumps(reply.arguments)
            if namespace:
                item["namespace"] = namespace
        return {
            "id": _id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": request.model,
            "status": "completed",
            "output": [item | {"status": "completed"}],
            "usage": {
                "input_tokens": INPUT_TOKENS,
                "output_tokens": OUTPUT_TOKENS,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    def events(self, request: Request, reply: Text | ToolCall) -> Iterator[str]:
        response = self.whole(request, reply)
        started = response | {"status": "in_progress", "output": []}
        yield _event("response.created", response=started)
        yield _event("response.output_item.done", output_index=0, item=response["output"][0])
        yield _event("response.completed", response=response)


class Chat(_OpenAiErrors):
    """OpenAI's chat completions."""

    name = "chat"

    def parse(self, path: str, body: Json) -> Request:
        messages = [Message(_role(m["role"]), _text(m.get("content"))) for m in body["messages"]]
        tools = [tool["function"]["name"] for tool in body.get("tools", [])]
        effort, stream = body.get("reasoning_effort"), bool(body.get("stream"))
        return Request(self.name, body["model"], effort, messages, tools, stream, body)

    def whole(self, request: Request, reply: Text | ToolCall) -> Json:
        message: Json = {"role": "assistant", "content": None}
        if isinstance(reply, Text):
            message["content"] = reply.text
        else:
            function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
            call = {"index": 0, "id": _id("call"), "type": "function", "function": function}
            message["tool_calls"] = [call]
        reason = "stop" if isinstance(reply, Text) else "tool_calls"
        return {
            "id": _id("chatcmpl"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request.model,
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": INPUT_TOKENS,
                "completion_tokens": OUTPUT_TOKENS,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    def events(self, request: Request, reply: Text | ToolCall) -> Iterator[str]:
        chunk: Json = self.whole(request, reply) | {"object": "chat.completion.chunk"}
        choice = chunk["choices"][0]
        content = {"index": 0, "delta": choice["message"], "finish_reason": None}
        finish = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        yield _data(chunk | {"choices": [content], "usage": None})
        yield _data(chunk | {"choices": [finish]})
        yield "data: [DONE]\n\n"


class Gemini:
    """Google's generateContent."""

    name = "gemini"

    def parse(self, path: str, body: Json) -> Request:
        model, _, method = path.rpartition("/")[2].partition(":")
        messages = [Message("system", _text(body.get("systemInstruction", {}).get("parts")))]
        for content in body["contents"]:
            for part in content["parts"]:
                if "functionResponse" in part:
                    values: list[Any] = list(part["functionResponse"]["response"].values())
                    messages.append(Message("tool", "\n".join(map(str, values))))
                else:
                    messages.append(Message(_role(content.get("role")), part.get("text", "")))
        thinking = body.get("generationConfig", {}).get("thinkingConfig", {})
        effort = _first(thinking.get("thinkingLevel"), thinking.get("thinkingBudget"))
        tools = [
            function["name"]
            for tool in body.get("tools", [])
            for function in tool.get("functionDeclarations", [])
        ]
        stream = method == "streamGenerateContent"
        return Request(self.name, model, effort, messages, tools, stream, body)

    def whole(self, request: Request, reply: Text | ToolCall) -> Json:
        part: Json
        if isinstance(reply, Text):
            part = {"text": reply.text}
        else:
            part = {"functionCall": {"name": reply.name, "args": reply.arguments}}
        content = {"role": "model", "parts": [part]}
        return {
            "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
            "modelVersion": request.model,
            "responseId": _id("resp"),
            "usageMetadata": {
                "promptTokenCount": INPUT_TOKENS,
                "candidatesTokenCount": OUTPUT_TOKENS,
                "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    def events(self, request: Request, reply: Text | ToolCall) -> Iterator[str]:
        yield _data(self.whole(request, reply))

    def error(self, status: int, message: str) -> HttpError:
        kinds = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
        error = {"code": status, "message": message, "status": kinds.get(status, "INTERNAL")}
        return HttpError(status, {"error": error})

    def usage_limit(self, seconds: int) -> HttpError:
        refusal = self.error(429, f"You exceeded your current quota. Please retry in {seconds}s.")
        violation = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}
        refusal.body["error"]["details"] = [
            {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]},
            {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{seconds}s"},
        ]
        return refusal


_BY_PATH_END: dict[str, Wire] = {
    "/messages": Anthropic(),
    "/responses": Responses(),
    "/chat/completions": Chat(),
    ":generateContent": Gemini(),
    ":streamGenerateContent": Gemini(),
}
_BY_NAME = {wire.name: wire for wire in _BY_PATH_END.values()}


def wire_for(path: str) -> Wire | None:
    """The API that a URL path belongs to, if it asks for a completion."""
    return next((wire for end, wire in _BY_PATH_END.items() if path.endswith(end)), None)


def api_error(request: Request, status: int = 400, message: str = "scripted refusal") -> HttpError:
    """A refusal in the shape of the API that `request` came by. Agents retry 429 and 5xx."""
    return _BY_NAME[request.protocol].error(status, message)


def usage_limit(request: Request, seconds: int = 3600) -> HttpError:
    """A usage limit that resets after `seconds`, in the shape of the API that `request` came by."""
    return _BY_NAME[request.protocol].usage_limit(seconds)
