"""Looking after one conversation's prompt cache: keeping it warm, explaining its misses, and pricing a rewrite."""

from __future__ import annotations

import asyncio
import time

from msgspec.structs import replace

from agent import UserError
from agent.core.blocks import is_server_work
from agent.core.events import Notice
from agent.core.feature import Feature
from agent.core.session import Session
from agent.features.cache.sources import Sources
from agent.model.client import Model
from agent.model.request import Conversation, Message, cache_settings
from agent.model.transport import ApiError
from agent.model.usage import LIFETIMES, Miss, Usage, reading_cost, writing_cost
from agent.text import money, tokens
from tools.text import Json, duration

RENEW_AT = 0.9
"""Of the lifetime, which counts from the start of the last request that used the cache."""
LEAST_SAVING = 0.02
"""Dollars. A cache that is cheaper to rewrite is not worth any request."""
MOST_SPENT = 0.25
"""Of one rewrite. After that the user has probably left."""
LARGE_REWRITE = 0.10
LEAST_MISS = 1024
"""Tokens. Shorter prompts are not cached by every model."""


class _Sent:
    """A request, and what the server holds of it."""

    def __init__(self, session: Session, conversation: Conversation) -> None:
        self.model = session.model
        self._conversation = conversation
        self._extent = len(conversation.messages), len(conversation.messages[-1].content)
        self.prefix = session.context.prefix.frozen
        self.revision = session.history.revision
        self.used = time.time()  # This clock runs on while a laptop sleeps.
        self.lifetime = LIFETIMES[self.model.tuning.cache_lifetime]
        self.tokens = 0
        self.spent = 0.0
        """On keeping it warm."""
        self.why_cold = "" if session.history.accepts_text else "a server tool was waiting to run"
        """Why it is not kept warm."""

    @property
    def conversation(self) -> Conversation:
        """As it was sent. The history has since added to its list of messages, and maybe to the last of them."""
        messages, blocks = self._extent
        *earlier, last = self._conversation.messages[:messages]
        return replace(self._conversation, messages=[*earlier, Message(last.role, last.content[:blocks])])

    @property
    def due(self) -> float:
        return self.used + self.lifetime * RENEW_AT


class Cache(Feature):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._ledger = session.model.provider.ledger
        self._is_on = session.config.get("keepCacheWarm", bool, True)
        self._sources = Sources(session, self._ledger)
        self._held: _Sent | None = None
        """The latest request that was answered."""
        self._asked: _Sent | None = None
        """The one that waits for its answer."""
        self._announced: Model | None = None
        self._warming: asyncio.Task[None] | None = None

    def on_request(self, conversation: Conversation) -> None:
        if not conversation.messages:
            return
        asked = self._asked = _Sent(self._session, conversation)
        if not (held := self._held) or self._session.workspace.parent or not (why := _changed_setup(held, asked)):
            return
        is_known = self._announced and not _changed_model(self._announced, asked.model)
        if not is_known and (price := self._rewrite(asked.model)):
            self._announced = asked.model
            self._session.host.show(Notice(f"Because {why}, this request {price}."))

    def on_reply(self, reply: Json) -> None:
        if not (asked := self._asked):
            return
        held, usage = self._held, Usage().add(reply["usage"])
        asked.tokens = usage.cache_read_input_tokens + usage.cache_creation_input_tokens
        lost = self._count_miss(asked, usage)
        if any(map(is_server_work, reply["content"])):  # The counts are then sums over several rounds.
            asked.tokens = min(asked.tokens, self._session.history.tokens, held.tokens if held else asked.tokens)
        self._sources.charge(asked.model.info, reply["usage"], lost)
        self._held, self._asked, self._announced = asked, None, None
        asked.why_cold = asked.why_cold or self._why_not_warm(asked)
        if not asked.why_cold and (not self._warming or self._warming.done()):
            self._warming = asyncio.create_task(self._keep_warm())

    async def after_turn(self) -> None:
        self._asked = None

    async def close(self) -> None:
        if self._warming:
            self._warming.cancel()
            await asyncio.wait([self._warming])

    # What a change would cost

    def price_of_change(self, model: Model) -> str:
        """A sentence for a user who has chosen another model or effort. Empty unless a large cache is at stake."""
        if not (self._held and _changed_model(self._held.model, model) and (price := self._rewrite(model))):
            return ""
        self._announced = model
        return f"The next request {price}. Changing back before then avoids that."

    def _rewrite(self, model: Model) -> str:
        held = self._held
        if not held or not self._session.history.has_replies or time.time() - held.used > held.lifetime:
            return ""  # It has to be written in any case.
        size = min(held.tokens, self._session.history.tokens)
        if (dollars := writing_cost(model.info, size, model.tuning.cache_lifetime)) < LARGE_REWRITE:
            return ""
        usual = reading_cost(held.model.info, size)
        return (
            f"writes {tokens(size)} tokens to the cache again: about {money(dollars, 2)} instead of {money(usual, 2)}"
        )

    # Misses

    def _count_miss(self, asked: _Sent, usage: Usage) -> int:
        """Gives the tokens that were written again."""
        held, history = self._held, self._session.history
        if held:
            expected = held.tokens
        else:
            replies = (entry for entry in reversed(history.entries) if entry.role == "assistant")
            expected = next((Usage().add(entry.usage or {}).prompt_tokens for entry in replies), 0)
        lost = min(expected - usage.cache_read_input_tokens, usage.cache_creation_input_tokens)
        if lost < max(LEAST_MISS, asked.tokens // 20):
            return 0
        info, lifetime = asked.model.info, asked.model.tuning.cache_lifetime
        why = self._why_missed(held, asked) if held else "the conversation was resumed, and its cache was gone"
        where = "in a subagent, " if self._session.workspace.parent else ""
        dollars = writing_cost(info, lost, lifetime) - reading_cost(info, lost)
        self._ledger.misses.append(Miss(asked.used, lost, dollars, where + why))
        return lost

    def _why_missed(self, held: _Sent, asked: _Sent) -> str:
        if (idle := asked.used - held.used) > held.lifetime:
            return f"the cache expired after {duration(round(idle))} unused" + (held.why_cold and f" ({held.why_cold})")
        if why := _changed_setup(held, asked):
            return why
        if asked.revision != held.revision:
            return self._session.history.last_revision
        return "the server no longer had the cache, although nothing had changed"

    # Keeping it warm

    def _why_not_warm(self, sent: _Sent) -> str:
        info, lifetime = sent.model.info, sent.model.tuning.cache_lifetime
        if not info.price:
            return "the model's price is not known"
        if writing_cost(info, sent.tokens, lifetime) - reading_cost(info, sent.tokens) < LEAST_SAVING:
            return "it was too small to keep warm"
        return "" if self._is_on else "keepCacheWarm is off"

    async def _keep_warm(self) -> None:
        """One task serves all requests: each reply only moves the time at which it next has something to do."""
        while (held := self._held) and not held.why_cold:
            if (wait := held.due - time.time()) > 0:
                await asyncio.sleep(wait)
                continue
            # A request under way has renewed the cache. Its reply may outlast that too, or it may break off.
            latest = self._asked if self._asked and self._session.inbox.busy else held
            if (wait := latest.due - time.time()) > 0:
                await asyncio.sleep(min(wait, 1))
                continue
            try:
                held.why_cold = self._why_stop(held, latest) or await self._renew(held, latest)
            except (ApiError, UserError) as error:
                held.why_cold = f"a request to keep it warm failed: {error}"
            except TimeoutError:
                held.why_cold = "a request to keep it warm got no answer"

    def _why_stop(self, held: _Sent, latest: _Sent) -> str:
        session, info = self._session, held.model.info
        if time.time() - latest.used > latest.lifetime:
            return "the computer was asleep, or a request broke off"
        if latest.revision != session.history.revision:
            return session.history.last_revision
        if why := latest.why_cold or _changed_setup(held, latest) or _changed_model(latest.model, session.model):
            return why
        price = reading_cost(info, held.tokens)
        if (budget := self._ledger.budget) is not None and self._ledger.dollars + price >= budget:
            return "the budget had no room to keep it warm"
        if held.spent + price > MOST_SPENT * writing_cost(info, held.tokens, held.model.tuning.cache_lifetime):
            if not (session.workspace.parent or session.inbox.busy) and (rewrite := self._rewrite(held.model)):
                session.host.show(Notice(f"The cache is about to expire. After that, the next request {rewrite}."))
            return "keeping it warm had cost a quarter of a rewrite"
        return self._why_not_warm(held)

    async def _renew(self, held: _Sent, latest: _Sent) -> str:
        """Gives the reason to stop, if there is one."""
        began = time.time()
        async with asyncio.timeout(latest.used + latest.lifetime - began):  # A later attempt would be a rewrite.
            renewal = await latest.model.warm(latest.conversation)
        if not renewal:
            return "the request's options rule out keeping it warm"
        usage, dollars = renewal
        held.spent += dollars
        if usage.cache_read_input_tokens + usage.cache_creation_input_tokens < held.tokens // 2:
            return "a request to keep it warm did not reach it"
        held.used = latest.used = began
        return ""


def _changed_model(before: Model, after: Model) -> str:
    if before.info.id != after.info.id:
        return f"the model changed from {before.info.id} to {after.info.id}"
    if before.tuning is after.tuning:
        return ""
    old, new = cache_settings(before.info, before.tuning), cache_settings(after.info, after.tuning)
    return next((f"the {name} changed" for name in old if old[name] != new[name]), "")


def _changed_setup(before: _Sent, after: _Sent) -> str:
    if why := _changed_model(before.model, after.model):
        return why
    return "" if before.prefix is after.prefix else "the tools changed"
