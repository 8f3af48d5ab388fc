"""Which entries are the same: across feeds, and across runs."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

from agents.rss.feed import Item


@dataclass
class Story:
    item: Item
    anywhere: str  # the story, whichever feed carries it
    carriers: list[str] = field(default_factory=list)  # the story in each feed that does
    entries: list[str] = field(default_factory=list)  # each entry that tells it

    def marks(self) -> list[str]:
        return [self.anywhere, *self.carriers, *self.entries]

    def is_new(self, unseen: set[str]) -> bool:
        """A link that another feed had before is old news. One that its own feed uses again is not."""
        reused = not unseen.issuperset(self.carriers)
        return unseen.issuperset(self.entries) and (self.anywhere in unseen or reused)


def merge(feeds: dict[str, list[Item]]) -> list[Story]:
    stories: dict[str, Story] = {}
    for feed, items in feeds.items():
        # Some feeds, podcasts above all, give different entries one link. There it tells nothing.
        ids = Counter(item.id for item in items)
        uses: dict[str, set[str]] = {}
        for item in items:
            uses.setdefault(item.story, set()).add(_key(item.title, item.date))
        for item in items:
            name = _key(item.story) if len(uses[item.story]) == 1 else _key(item.story, item.title, item.date)
            story = stories.setdefault(name, Story(item, name))
            story.carriers.append(_key(feed, name))
            # An id outlasts an edit. The rest outlasts a feed that makes up new ids.
            story.entries.append(_key(feed, item.story, item.title or item.summary, item.id and item.date))
            if item.id and ids[item.id] == 1:
                story.entries.append(_key(feed, item.id))
    return list(stories.values())


def _key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
