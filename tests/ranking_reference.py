"""Features and retrieval in plain Python, to check the kernels against.

The counters are taken as they stand, since `test_counts.py` checks those. All else is worked out from the events.
"""

import math
from collections import Counter, defaultdict, namedtuple
from itertools import pairwise

import numpy as np

from nextedge.models.jodie.cells import USER_GAP
from nextedge.models.signals import links
from nextedge.storage.feedback import CONTEXT, NEGATIVE, TARGET

NEVER, FAR_BACK, SESSION = 1e9, 2_048, 1_800
Event = namedtuple("Event", "item time slot role value type")


def squashed(value):
    return 0.0 if math.isnan(value) else math.asinh(value)


class Reference:
    """For one stored user, whose history is short enough to be read whole."""

    def __init__(self, state, user, at):
        self.state, self.user, self.at = state, user, at
        self.nodes, self.totals = state.signals.counts.items, state.signals.counts.totals[0]
        edges, slots = state.graph.edges, state.signals.type_slots
        own = edges.take([edge for edge in range(state.signals.applied) if edges.user[edge] == user][::-1])
        columns = own.item, own.time, slots[own.type], own.role, own.value, own.type
        events = [Event(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
        self.read = [e for e in events if e.role in (TARGET, NEGATIVE) or (e.role == CONTEXT and e.slot)]
        verdicts = {e.item: e.role for e in reversed(self.read) if e.role != CONTEXT}
        self.disliked = {item for item, role in verdicts.items() if role == NEGATIVE}
        self.positives = [e for e in self.read if e.role != NEGATIVE]
        self.events = [e for e in self.positives if e.item not in self.disliked]  # newest first
        self.items = list(dict.fromkeys(e.item for e in self.events))
        self.sessions = np.cumsum([a - b > SESSION for a, b in pairwise([at, *(e.time for e in self.events)])])
        usual = (self.totals["repeats"] + 0.5) / (self.totals["events"] + 2)
        repeats = len(self.positives) - len({e.item for e in self.positives})
        self.repeats = (repeats + 4 * usual) / (len(self.positives) + 4)
        self.seen_odds = min(1, 5 * self.repeats)
        self.linked = self._linked()

    def shares(self, source, table, support=None):
        """By linked item, the share of `source`'s events."""
        node, found = self.nodes[source], Counter()
        if support is None:
            support = 0 if self.totals["people"] < 50 else 2 if node["people"] >= 50 else 1
        for link in self.state.signals.counts.links[node["links"], table[0] : table[0] + table[1]]:
            if link["weight"] > 0 and link["weight"].view(np.int32) >> 5 & 3 >= support:
                found[int(link["item"])] += link["weight"] / (node["weight"] + 2 * (self.totals["ticks"] + 1e3) ** 0.5)
        return found

    def _linked(self):
        linked = defaultdict(Counter)
        for back, source in enumerate(self.items[:24]):
            steps = [("transition_next", links.NEXT, back == 0), ("transition_previous", links.PREVIOUS, back == 0)]
            steps += [("transition_next_but_one", links.NEXT, back == 1)]
            for side, table in ("after", links.OCCURS_AFTER), ("before", links.OCCURS_BEFORE):
                fades = {"last": back == 0, "near": 0.3 * 0.7**back, "far": 0.07 * 0.93**back}
                steps += [(f"occurs_{side}_{reach}", table, fade) for reach, fade in fades.items()]
            for name, table, fade in steps:
                linked[name].update({item: fade * share for item, share in self.shares(source, table).items()})
        return linked

    def level(self, item, name, span):
        return max(self.nodes[item][name] - self.totals["ticks"] / span, -6)

    def routines(self, item):
        """How often the item came right after the last item, and soon after one of the last four."""
        order, follows, nearby = [e.item for e in self.events], 0.0, 0.0
        for position, earlier in enumerate(order):
            rank = self.items.index(earlier) + 1
            if rank <= 4 and position > order.index(earlier):
                share = 1 / order.count(earlier)
                follows += share * (rank == 1 and order[position - 1] == item)
                later = [place for place in range(position) if order[place] == item]
                nearby += sum(0.25 * share / rank * 0.75 ** (position - 1 - place) for place in later)
        return follows, nearby

    def of_pair(self, item):
        places = [place for place, event in enumerate(self.events) if event.item == item]
        own, count = [self.events[place] for place in places], sum(e.item == item for e in self.positives)
        sessions, (follows, nearby) = len({self.sessions[place] for place in places}), self.routines(item)
        last = own[0] if own else Event(item, 0, 0, TARGET, 0, 0)
        return {
            "pair_count": count,
            "pair_seen": count > 0,
            "pair_bought": any(
                (e.item, e.type) == (item, self.state.graph.types.find("purchase")) for e in self.positives
            ),
            "pair_seconds": self.at - last.time if own else NEVER,
            "pair_events": places[0] if own else FAR_BACK,
            "pair_rank": self.items.index(item) if own else FAR_BACK,
            "pair_period": (last.time - own[-1].time) / max(sessions - 1, 1) if own else 0,
            "pair_sessions": sessions,
            "pair_before_last": self.events[0].time - last.time if own else NEVER,
            "pair_overtaken": max(0, self.nodes[item]["last_time"] - last.time) if own else 0,
            "pair_short_term": sum(0.2 * 0.8**place for place in places if place < 64),
            "pair_long_term": sum(0.01 * 0.99**place for place in places),
            "pair_follows": follows,
            "pair_nearby": nearby,
            "pair_hour": sum(0.1 / (1 + (self.at - e.time) / 1_800) ** 2 for e in own),
            "pair_day": sum(0.1 / (1 + (self.at - e.time) / 86_400) ** 2 for e in own),
            "pair_last": self.items[:1] == [item],
            "pair_in_session": bool(own) and self.sessions[places[0]] == 0,
            "pair_value": squashed(last.value),
            **{f"pair_{nth}_type": last.slot == slot for slot, nth in enumerate(("first", "second", "third"), 1)},
        }

    def of_item(self, item):
        node, spans = self.nodes[item], {"fast": 100, "medium": 2_000, "slow": 20_000, "entry": 20_000, "novel": 2_000}
        return {
            "item_count": node["people"],
            "item_seconds": max(0, self.at - node["last_time"]) if node["events"] else NEVER,
            "item_events": self.totals["ticks"] - node["last_tick"],
            "item_age": max(0, self.at - node["first_time"]) if node["events"] else 0,
            "item_repeats": node["repeats"] / (node["events"] + 2),
            "item_value": node["value"],
            "item_conversion": node["buyers"] / (node["people"] + 2),
            **{f"item_{name}": self.level(item, name, span) for name, span in spans.items()},
        }

    def of_user(self):
        events, order, recent = self.events, [e.item for e in self.events], self.items[:24]
        moves = [(0.4 * 0.6**n, earlier, later) for n, (later, earlier) in enumerate(pairwise(self.items[:5]))]
        popularity = [self.level(item, "slow", 20_000) for item in recent]
        return {
            "user_count": len(self.positives),
            "user_seconds": self.at - events[0].time if events else NEVER,
            "user_gap": events[0].time - events[1].time if len(events) > 1 else 0,
            "user_session": sum(self.sessions == 0),
            "user_basket": sum(e.time == events[0].time for e in events),
            "user_run": next((place for place, item in enumerate(order) if item != order[0]), len(order)),
            "user_repeats": self.repeats,
            "user_stays": sum(0.1 * 0.9**n * (a == b) for n, (a, b) in enumerate(pairwise(order[:32]), 1)),
            "user_forward": sum(weight * self.shares(a, links.NEXT, 0)[b] for weight, a, b in moves),
            "user_backward": sum(weight * self.shares(a, links.PREVIOUS, 0)[b] for weight, a, b in moves),
            "user_popularity": np.average(popularity, weights=0.85 ** np.arange(len(recent))) if recent else 0,
            "last_count": self.nodes[order[0]]["people"] if events else 0,
            "last_popularity": popularity[0] if events else 0,
            "last_type": events[0].slot if events else 0,
            "last_value": squashed(events[0].value) if events else 0,
        }

    def of_categories(self, item):
        def bits(row):
            return {bit for bit in range(64) if int(self.state.graph.catalogue.listings[row]["topics"]) >> bit & 1}

        own, recent = bits(item), [bits(row) for row in self.items[:24]]
        shares = [len(own & other) / max(len(own), 1) for other in recent]
        return {
            "category_last": bool(own and recent) and own <= recent[0],
            "category_recent": np.average(shares, weights=0.85 ** np.arange(len(recent))) if recent else 0,
        }

    def terms(self, item):
        first, length = self.state.postings.spans[item]
        return Counter(
            {int(entry["term"]): entry["weight"] for entry in self.state.postings.entries[first : first + length]}
        )

    def of_content(self, item):
        own, recent = self.terms(item), Counter()
        for back, other in enumerate(self.items[:10]):
            recent.update({term: 0.8**back * weight for term, weight in self.terms(other).items()})
        last = self.terms(self.items[0]) if self.items else Counter()
        return {
            "content_last": sum(weight * last[term] for term, weight in own.items()),
            "content_recent": sum(weight * recent[term] for term, weight in own.items())
            / math.hypot(1e-6, *recent.values()),
        }

    def of_links(self, item):
        names = [f"transition_{step}" for step in ("next", "next_but_one", "previous")]
        names += [f"occurs_{side}_{reach}" for side in ("after", "before") for reach in ("last", "near", "far")]
        found, last = {name: self.linked[name][item] for name in names}, self.read[0] if self.read else None
        is_low = last and last.role == NEGATIVE and last.slot
        if is_low and any(e.role == TARGET and last.time - e.time <= SESSION for e in self.read[1:4]):
            tables = {"transition_next": links.NEXT, "transition_previous": links.PREVIOUS}
            tables |= {"occurs_after_last": links.OCCURS_AFTER, "occurs_before_last": links.OCCURS_BEFORE}
            found["transition_next_but_one"] = found["transition_next"]
            found |= {name: self.shares(last.item, table)[item] for name, table in tables.items()}
        return found

    def repeat_share(self, item):
        pair = self.of_pair(item)
        return 0.4 * (pair["pair_short_term"] + pair["pair_long_term"]) + 0.1 * sum(self.routines(item))

    def transition_share(self, item):
        weights = {"next": 0.7, "next_but_one": 0.15, "previous": 0.15}
        return sum(weight * self.linked[f"transition_{step}"][item] for step, weight in weights.items())

    def cooccurrence_share(self, item):
        sides = ("after", 0.08), ("before", 0.04)
        return sum(w * self.linked[f"occurs_{side}_{reach}"][item] for side, w in sides for reach in ("near", "far"))

    def heuristic_score(self, item):
        popular = sum(
            math.exp(self.level(item, name, span)) / (1 + span * (1 - math.exp(-self.totals["ticks"] / span)))
            for name, span in (("medium", 2_000), ("slow", 20_000))
        )
        crowd = (1 - self.repeats) * (self.seen_odds if any(e.item == item for e in self.positives) else 1)
        others = 0.4 * self.transition_share(item) + 0.5 * self.cooccurrence_share(item) + 0.05 * popular
        return 10 * (self.repeats * self.repeat_share(item) + crowd * others)

    def of_jodie(self, items):
        """For each of `items`."""
        state, weights, recent = self.state, self.state.version.jodie, self.items[:64]
        dynamic, keys, rows = state.jodie.vectors.items, state.jodie.vectors.keys, state.jodie.vectors.item_rows
        static = keys - weights.gain * dynamic
        ctdne, pairs = state.version.statics.items[rows], [self.of_pair(item) for item in recent]
        low, high, centre, scale = weights.scaling[:, USER_GAP]
        gap = (np.clip(math.log1p(self.at - (self.events[0].time if recent else 0)), low, high) - centre) * scale
        user = state.user_vector(self.user)[0] * (1 + weights.drift[0] * gap)
        taste = state.version.statics.users[state.jodie.vectors.user_rows[self.user]]
        last_dynamic, last_static, last_ctdne = (table[recent[:1]].sum(0) for table in (dynamic, static, ctdne))
        inputs = np.concatenate([user, keys[recent[:1]].sum(0), [1]])
        predicted, stay = inputs @ weights.predictor, inputs @ weights.stay
        scores = keys @ predicted

        def mean(table, recency):
            fades = np.array([pair[recency] for pair in pairs])
            return fades @ table[recent] / (fades.sum() + 1e-9)

        def with_popularity(item):
            return scores[item] + self.level(item, "slow", 20_000)

        active = [item for item in range(len(state.graph.items)) if self.nodes[item]["events"]]
        best = max(with_popularity(item) + math.log(self.seen_odds) * (item in self.items) for item in active)
        long_term, short_term = mean(static, "pair_long_term"), mean(ctdne, "pair_short_term")
        lengths = np.sqrt((static**2).sum(1) + 1e-6)
        directions = static / lengths[:, None]
        for item in items:
            yield {
                "static_length": lengths[item],
                "cosine_predicted": directions[item] @ predicted / np.sqrt(predicted @ predicted + 1e-6),
                "cosine_last": directions[item] @ directions[recent[:1]].sum(0),
                "cosine_recent": directions[item] @ mean(directions, "pair_short_term"),
                "jodie": scores[item],
                "jodie_gap": with_popularity(item) - best,
                "jodie_stay": stay * (recent[:1] == [item]),
                "jodie_user": user @ dynamic[item],
                "jodie_last": last_dynamic @ dynamic[item],
                "static_last": last_static @ static[item],
                "static_long_term": long_term @ static[item],
                "ctdne_user": taste @ ctdne[item],
                "ctdne_last": last_ctdne @ ctdne[item],
                "ctdne_recent": short_term @ ctdne[item],
                "item_trained": rows[item] > 0,
            }

    def features(self, items):
        """For each of `items`, every feature by name, before its transform."""
        user = self.of_user()
        for item, embedded in zip(items, self.of_jodie(items), strict=True):
            counted = self.of_pair(item) | self.of_item(item) | self.of_links(item) | self.of_categories(item)
            yield user | counted | embedded | self.of_content(item) | {"heuristic_score": self.heuristic_score(item)}

    def offers(self):
        """For each source in turn, the log-scores of the items that it offers, and the most candidates after it."""

        def logs(share_of, odds):
            shares = {item: share_of(item) * (odds if item in self.items else 1) for item in everything}
            return {item: math.log(share) for item, share in shares.items() if share > 0}

        def trend(item):
            levels = [self.level(item, *each) for each in (("fast", 100), ("medium", 2_000), ("slow", 20_000))]
            alone, seen = self.nodes[item]["people"] <= 1, item in self.items
            return max(np.add(levels, (2, 0, -2.5))) - 8 * alone - 6 * (1 - self.seen_odds) * seen

        everything, statics = range(len(self.state.graph.items)), self.state.version.statics
        active = [item for item in everything if self.nodes[item]["events"]]
        scores = (each["jodie_gap"] for each in self.of_jodie(active))
        jodie = {i: s + math.log(self.seen_odds) * (i in self.items) for i, s in zip(active, scores, strict=True)}
        near, vectors = {}, self.state.jodie.vectors
        for back, source in enumerate(self.items[:2], 1):
            for place, item in enumerate(vectors.graph_items[statics.neighbours[vectors.item_rows[source]]] - 1):
                if item >= 0 and item not in self.items:
                    near[item] = max(near.get(item, -np.inf), -0.1 * place * back)
        listed = [item for item in [*self.state.graph.catalogue.metadata][-256:] if not self.nodes[item]["events"]]
        own = {item: math.log(self.repeat_share(item)) for item in self.items}
        yield "history", own, lambda _: min(96, int(250 * self.repeats + 0.9))
        yield "transition", logs(self.transition_share, self.seen_odds), lambda count: count + 32
        yield "cooccurrence", logs(self.cooccurrence_share, self.seen_odds), lambda _: 168
        yield "jodie", jodie if self.items else {}, lambda _: 216
        yield "ctdne", near, lambda count: min(count + 8, 224)
        alike = {item: self.of_content(item)["content_last"] for item in everything if item not in self.items}
        alike = {i: math.log(c) + 0.3 * math.log1p(self.nodes[i]["people"]) for i, c in alike.items() if c > 0}
        yield "content", alike, lambda count: count + 12
        yield "catalogue", {i: 4 * self.of_categories(i)["category_recent"] for i in listed}, lambda count: count + 6
        yield "trending", {item: trend(item) for item in active}, lambda _: 256
