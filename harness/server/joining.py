"""The join link, by which anyone who has it can invite themselves."""

import hmac
import json
import secrets
from http import HTTPStatus
from typing import NamedTuple

from harness.model.refusal import Refusal
from harness.server.accounts import Accounts, Invitation

_SETTING = "join_link"


class JoinLink(NamedTuple):
    """A link that is open, and how many people it may let in and has."""

    code: str
    most: int
    joined: int


def join_link(accounts: Accounts) -> JoinLink | None:
    saved = accounts.database.setting(_SETTING)
    return JoinLink(*json.loads(saved)) if saved else None


def open_join_link(accounts: Accounts, most: int) -> None:
    """Open a link, or change the limit of the one that is open."""
    with accounts.database.transaction():
        link = join_link(accounts) or JoinLink(secrets.token_urlsafe(12), most, 0)
        accounts.database.set(_SETTING, json.dumps(link._replace(most=most)))


def close_join_link(accounts: Accounts) -> None:
    accounts.database.set(_SETTING, None)


def require_room(accounts: Accounts, code: str) -> JoinLink:
    link = join_link(accounts)
    if link is None or not hmac.compare_digest(link.code.encode(), code.encode(errors="replace")):
        raise Refusal(
            "this join link is closed, or was copied in part; ask an organiser", HTTPStatus.NOT_FOUND
        )
    if link.joined >= link.most:
        raise Refusal("this competition is full; ask an organiser", HTTPStatus.FORBIDDEN)
    return link


def join(accounts: Accounts, code: str, name: str, email: str) -> str:
    """Invite someone new, and return their token."""
    with accounts.database.transaction():
        link = require_room(accounts, code)
        if accounts.is_taken(name):
            raise Refusal(
                "that name is taken; choose another. If it is yours, use your sign-in link",
                HTTPStatus.CONFLICT,
            )
        [(_, token)] = accounts.invite([Invitation(name, email=email)])
        accounts.database.set(_SETTING, json.dumps(link._replace(joined=link.joined + 1)))
    return token
