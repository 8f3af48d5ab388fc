"""Which entries are the same: across feeds, and across runs."""

import hashlib
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from switchboard.agents.rss.feed import Item


@dataclass
class Story:
    item: Item
    anywhere: str  # the story, whichever feed carries it
    carriers: list[str] = field(default_factory=list)  # the story in each feed that does
    entries: list[str] = field(default_factory=list)  # each entry that tells it
    former: list[str] = field(default_factory=list)  # as version 0.1 marked these: looked up, never stored

    def marks(self) -> list[str]:
        return [self.anywhere, *self.carriers, *self.entries]

    def is_new(self, unseen: set[str]) -> bool:
        """A link that another feed had before is old news. One that its own feed uses again is not."""
        reused = not unseen.issuperset(self.carriers)
        return unseen.issuperset(self.entries + self.former) and (self.anywhere in unseen or reused)


def merge(feeds: dict[str, list[Item]]) -> list[Story]:
    """Entries of one feed are one story only if they have one identity. Those of two feeds pair off."""
    stories: list[Story] = []
    known: dict[str, dict[str, Story]] = defaultdict(dict)  # by name, and by the first entry's identity
    for feed, items in feeds.items():
        names = _names(items)
        own = {(name, item.identity) for name, item in zip(names, items, strict=True)}
        unpaired = {
            name: deque(story for identity, story in known[name].items() if (name, identity) not in own)
            for name in set(names)
        }
        told: dict[tuple[str, str], Story] = {}
        for item, name, (entries, former) in zip(items, names, _marks(feed, items), strict=True):
            story = told.get((name, item.identity)) or known[name].get(item.identity)
            if story is None and unpaired[name]:
                story = unpaired[name].popleft()
            elif story is None:
                story = known[name][item.identity] = Story(item, name)
                stories.append(story)
            told[name, item.identity] = story
            story.carriers.append(_key(feed, name))
            story.entries += entries
            story.former += former
    return stories


def _names(items: list[Item]) -> list[str]:
    """Some feeds, podcasts above all, give different entries one link. There the link alone tells nothing."""
    uses = defaultdict(set)
    for item in items:
        uses[item.story].add((item.title, item.date))
    return [
        _key(item.story) if len(uses[item.story]) == 1 else _key(item.story, item.title, item.date)
        for item in items
    ]


def _marks(feed: str, items: list[Item]) -> list[tuple[list[str], list[str]]]:
    """What each entry is known by in later runs, and what version 0.1 knew it by.

    An id outlasts an edit. The content outlasts a feed that makes up new ids, unless two entries share it.
    """
    ids = Counter(item.id for item in items)
    bearers = defaultdict(set)
    candidates = []
    for item in items:
        heading = _heading(item)
        content = [_key(feed, "heading", *heading), _key(feed, "whole", *heading, item.summary)]
        former = _key(feed, *_heading(item.former or item))
        candidates.append((content, former))
        for key in [*content, former]:
            bearers[key].add(item.identity)
    marks = []
    for item, (content, former) in zip(items, candidates, strict=True):
        by_id = [_key(feed, item.id)] if item.id and ids[item.id] == 1 else []
        by_content = [key for key in content if len(bearers[key]) == 1]
        is_vague = bool(by_id) and len(bearers[former]) > 1
        entries = by_id + by_content or [_key(content[-1], item.id)]
        marks.append((entries, [] if is_vague else [former]))
    return marks


def _heading(item: Item) -> tuple[object, ...]:
    return item.story, item.title or item.summary, item.id and item.date


def _key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
