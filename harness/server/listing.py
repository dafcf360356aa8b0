"""Long lists on the site: searching, sorting and pages."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar
from urllib.parse import urlencode

from fastapi import Depends, Query
from markupsafe import Markup

from harness.common.text import searchable

ROWS_A_PAGE = 50
_Item = TypeVar("_Item")
Order = Literal["ascending", "descending"]
# A large board's names are all looked at for each key that is typed.
_searchable = functools.lru_cache(1 << 16)(searchable)


@dataclass(frozen=True)
class View:
    """What the reader has asked of a list. Its fields are those of the page's address."""

    q: str = ""
    sort: str = ""
    order: Order = "ascending"
    page: int = 1

    def link(self, **changes: Any) -> Markup:
        """The query of the same list with these changes, from its first page unless another is named."""
        view = dataclasses.replace(dataclasses.replace(self, page=1), **changes)
        usual = vars(View())
        return Markup.escape(
            "?" + urlencode({key: value for key, value in vars(view).items() if value != usual[key]})
        )

    def sort_link(self, column: str, best_first: Order, is_sorted_by: bool) -> Markup:
        """The link of a column's heading, which turns the order round if the list has it already."""
        opposite = "descending" if self.order == "ascending" else "ascending"
        return self.link(sort=column, order=opposite if is_sorted_by else best_first)


async def _view(
    q: Annotated[str, Query(max_length=200)] = "",
    sort: Annotated[str, Query(max_length=200)] = "",
    order: Order = "ascending",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> View:
    return View(q, sort, order, page)


TheView = Annotated[View, Depends(_view)]


@dataclass(frozen=True)
class Listing(Generic[_Item]):
    """The rows that a search has found, and the page of them that is shown."""

    every: Sequence[_Item]
    view: View

    @property
    def page_count(self) -> int:
        return max(1, math.ceil(len(self.every) / ROWS_A_PAGE))

    @property
    def page(self) -> int:
        """A page past the end is the last."""
        return min(self.view.page, self.page_count)

    @property
    def rows(self) -> Sequence[_Item]:
        return self.every[(self.page - 1) * ROWS_A_PAGE : self.page * ROWS_A_PAGE]


def matching(items: Sequence[_Item], query: str, names: Callable[[_Item], Iterable[str]]) -> Sequence[_Item]:
    """The items whose names have every word of a query, in any order, whatever their accents or case."""
    words = searchable(query).split()
    if not words:  # such as a name that is all punctuation
        typed = query.strip()
        return [item for item in items if any(typed in name for name in names(item))] if typed else items
    texts = (" ".join(map(_searchable, names(item))) for item in items)
    return [item for item, text in zip(items, texts, strict=True) if all(word in text for word in words)]


def in_order(
    items: Sequence[_Item], view: View, keys: Mapping[str, Callable[[_Item], Any]]
) -> Sequence[_Item]:
    """Sort items that are in the order of rank. One with no value in that column goes last either way."""
    is_reversed = view.order == "descending"
    key = keys.get(view.sort)
    if key is None:
        return items[::-1] if is_reversed else items
    keyed = [(key(item), item) for item in items]
    with_values = [
        (_searchable(value) if isinstance(value, str) else value, item)
        for value, item in keyed
        if value is not None
    ]
    with_values.sort(key=lambda pair: pair[0], reverse=is_reversed)
    return [item for _, item in with_values] + [item for value, item in keyed if value is None]
