"""Users, their roles, and their logins."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from functools import cache
from typing import Literal

from argon2 import PasswordHasher
from argon2.exceptions import Argon2Error
from sqlalchemy import Connection, or_, select

from trapline_edge.errors import TraplineError
from trapline_station.database.store import insert
from trapline_station.database.tables import logins, users
from trapline_station.records.seconds import now

Role = Literal["viewer", "admin"]
LOGIN_LIFE = 14 * 86400
_SHORTEST_PASSWORD = 8
_NAME = re.compile(r"[\w.@+-]{1,64}")
_HASHER = PasswordHasher()


@dataclass(frozen=True)
class User:
    name: str
    role: Role

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"


def set_user(connection: Connection, name: str, role: Role, password: str) -> None:
    """A new password or role ends that user's logins and tokens."""
    if not _NAME.fullmatch(name):
        raise TraplineError("a user's name is 1 to 64 letters, digits, or any of _ . @ + -")
    if len(password) < _SHORTEST_PASSWORD:
        raise TraplineError(f"a password needs at least {_SHORTEST_PASSWORD} characters")
    values = {"role": role, "password_hash": _HASHER.hash(password)}
    added = insert(connection, users).values(name=name, **values)
    connection.execute(added.on_conflict_do_update(index_elements=["name"], set_=values))
    connection.execute(logins.delete().filter_by(name=name))


def remove_user(connection: Connection, name: str) -> None:
    if not connection.execute(users.delete().filter_by(name=name)).rowcount:
        raise TraplineError(f"there is no user {name!r}")
    connection.execute(logins.delete().filter_by(name=name))


def list_users(connection: Connection) -> list[User]:
    rows = connection.execute(select(users.c.name, users.c.role).order_by(users.c.name))
    return [User(*row) for row in rows]


def password_is_right(connection: Connection, name: str, password: str) -> bool:
    """As slow for a name that is unknown, so that names cannot be guessed by the clock."""
    query = select(users.c.password_hash).filter_by(name=name)
    known = connection.scalar(query) if _NAME.fullmatch(name) else None
    try:
        return _HASHER.verify(known or _decoy(), password) and bool(known)
    except Argon2Error:
        return False


def log_in(connection: Connection, name: str, life: int | None = LOGIN_LIFE) -> str:
    """Returns a token, of which only the hash is kept."""
    if not connection.scalar(select(users.c.name).filter_by(name=name)):
        raise TraplineError(f"there is no user {name!r}")
    connection.execute(logins.delete().where(logins.c.expires < now()))
    token = secrets.token_urlsafe(32)
    row = {"token_hash": _digest(token), "name": name, "expires": life and now() + life}
    connection.execute(logins.insert(), row)
    return token


def log_out(connection: Connection, token: str) -> None:
    connection.execute(logins.delete().filter_by(token_hash=_digest(token)))


def user_of(connection: Connection, token: str) -> User | None:
    query = select(users.c.name, users.c.role).join(logins, logins.c.name == users.c.name)
    current = or_(logins.c.expires.is_(None), logins.c.expires > now())
    row = connection.execute(query.where(logins.c.token_hash == _digest(token), current)).first()
    return User(*row) if row else None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_hex())
