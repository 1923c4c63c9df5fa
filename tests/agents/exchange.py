"""What a script sees of a model request and what it may answer, whatever the protocol."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True)
class Message:
    """One block of text in a conversation. A tool's result has the role `tool`."""

    role: Role
    text: str


@dataclass(frozen=True)
class Request:
    """One call that an agent made to the model."""

    protocol: str
    model: str
    effort: str | None
    """As sent: a level such as `high`, or a thinking budget in digits."""
    messages: list[Message]
    tools: list[str]
    """The names offered. A tool in a namespace is `namespace.name`."""
    stream: bool
    body: Json = field(repr=False)

    @property
    def is_side(self) -> bool:
        """Whether this is housekeeping (a title, routing, a summary): those offer no tools."""
        return not self.tools

    @property
    def text(self) -> str:
        """The whole conversation. Count in it to see how often the model was told something."""
        return "\n".join(message.text for message in self.messages)

    @property
    def tool_results(self) -> list[str]:
        """The result of every tool call so far, oldest first."""
        return [message.text for message in self.messages if message.role == "tool"]

    @property
    def news(self) -> str:
        """All that came after the model last spoke or called a tool."""
        roles = [message.role for message in self.messages]
        start = max((at + 1 for at, role in enumerate(roles) if role == "assistant"), default=0)
        return "\n".join(message.text for message in self.messages[start:])

    def tool(self, name: str) -> str:
        """The offered name that ends in `name`: each agent prefixes MCP tools in its own way."""
        if name in self.tools:
            return name
        for offered in self.tools:
            if offered.endswith(name):
                return offered
        raise LookupError(f"no tool {name!r} among {self.tools}")


@dataclass(frozen=True)
class Text:
    """Ends the turn with this answer."""

    text: str


@dataclass(frozen=True)
class ToolCall:
    """Calls a tool by its offered name."""

    name: str
    arguments: Json


@dataclass(frozen=True)
class HttpError:
    """Refuses the request."""

    status: int
    body: Json
    headers: Mapping[str, str] = field(default_factory=dict)


Reply = Text | ToolCall | HttpError
Script = Callable[[Request], Reply]
