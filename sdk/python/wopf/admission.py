"""What a validating or mutating handler is asked about."""

from dataclasses import dataclass, field
from typing import Any

from . import _codec
from .values import Json


@dataclass(frozen=True)
class User:
    """Who has sent a request."""

    username: str = ""
    uid: str = ""
    groups: list[str] = field(default_factory=list)
    extra: dict[str, list[str]] = field(default_factory=dict)


class Admission:
    """A handler gets it as its parameter `admission`."""

    def __init__(self, request: Json, object_type: type):
        self._request = request
        self._object_type = object_type
        self.rejections: list[Json] = []
        self.warnings: list[str] = []

    @property
    def operation(self) -> str:
        """create, update or delete."""
        return str(self._request["operation"])

    @property
    def old(self) -> Any:
        """For an update, the object as it is stored now, of the type of the handler's object. Otherwise `None`."""
        old = self._request.get("oldObject")
        return None if old is None else _codec.decode(self._object_type, old)

    @property
    def user(self) -> User:
        user: User = _codec.decode(User, self._request["user"])
        return user

    @property
    def is_dry_run(self) -> bool:
        return bool(self._request["dryRun"])

    def reject(self, field: str, message: str) -> None:
        """Refuses the request because of one field. The handler goes on, so that the user learns of all faults."""
        self.rejections.append({"field": field, "message": message})

    def warn(self, message: str) -> None:
        """Shows the user a warning, whether or not the request is admitted."""
        self.warnings.append(message)
