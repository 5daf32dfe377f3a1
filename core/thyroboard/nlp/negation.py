"""Resolve the scope of negation and uncertainty cues within a sentence."""

from collections.abc import Collection, Iterator

from thyroboard.nlp.sentences import Phrase
from thyroboard.schema.assessment import State

_MAX_SCOPE = 60  # phrases; bounds the work in a text without full stops
_SHORT_SCOPE = 5
_STATES: dict[str, State] = {"denies": "absent", "doubts": "uncertain"}
_DIRECTIONS = {"closing": "last", "threshold": "next", "clause": "next"}
_STOPS = ("ends_scope", "reaffirms", ";")
_GENERAL_NOUNS = ("features", "atypia", "changes", "criteria", "hallmarks", "signs", "stigmata")
_JOINS = (",", "and", "or")
_PASSIVE_CUES = {"", ",", ":", "and", "is", "shows", "affirms", "links"}  # they open no scope
_PRONOUNS = ("i", "we", "it", "there")
_PTC_SIGNS = ("grooves", "pseudoinclusions", "papillae", "psammoma_bodies")
_CARRIERS = ("follicular_cells", "benign_follicular_cells")  # findings that can show another


def resolve_states(phrases: list[Phrase], targets: Collection[int]) -> dict[int, tuple[State, int]]:
    """Map each target index in a cue's scope to its state and that cue's index."""
    states: dict[int, tuple[State, int]] = {}
    last_target = -1
    sought: list[int] = []
    for position, phrase in enumerate(phrases):
        if position - 1 in targets:
            last_target = position - 1
        cue = phrase.meaning.cue
        if cue in _PASSIVE_CUES:
            continue
        cue = "doubts_either" if cue == "?" else cue
        if cue == "likewise" and last_target in states:
            continued = _list_forward_scope(phrases, position, targets, whole_list=True)
            states |= dict.fromkeys(continued, states[last_target])
        if cue == "or" and phrase.text == "and":  # with "and/or", neither side is certain
            for target in {position - 1, position + 1}.intersection(targets):
                states.setdefault(target, ("uncertain", position))
        if cue == "reaffirms":
            states.pop(last_target, None)
        if cue == "seeks":
            sought = _list_forward_scope(phrases, position, targets, whole_list=True)
        if not cue.startswith(("denies", "doubts")):
            continue
        kind, direction = cue.split("_")
        if direction == "closing" and not _is_clause_end(phrases, position):
            continue
        direction = _DIRECTIONS.get(direction, direction)
        if cue == "denies_last" and _is_impersonal(phrases, position):
            cue, direction = "denies_next", "next"
        backward = direction == "last" or _is_answer(phrases, position, direction, targets)
        heading = position + 1 < len(phrases) and phrases[position + 1].meaning.cue == ":"
        if backward and not heading:
            scope = list(_iter_backward_scope(phrases, position, targets))
            following = phrases[position + 1 : position + 3]
            if any(_is_example_opener(phrases, position + 1 + i) for i in range(len(following))):
                scope += _list_forward_scope(phrases, position, targets, whole_list=True)
        else:
            whole_list = heading or cue in ("denies_next", "doubts_clause")
            whole_list |= phrase.text in ("lacking", "nil")  # unlike the adjective "absent"
            whole_list |= position == 0 and _is_bare_list(phrases[1:])
            scope = _list_forward_scope(phrases, position, targets, whole_list)
        # In "I looked for grooves and found none", the cue has no target of its own.
        scope, sought = scope or sought, []
        for target in scope:
            # "No possible inclusions" is a denial; "no X, possible Y" gives Y its own cue.
            if (
                target not in states
                or backward
                or kind == "denies"
                or not _is_adjacent(phrases, states[target][1], position)
            ):
                states[target] = _STATES[kind], position
    return states


def _is_bare_list(phrases: list[Phrase]) -> bool:
    """Return whether `phrases` are only signs of PTC, as in "Absent grooves and papillae"."""
    return all(
        phrase.meaning.finding in _PTC_SIGNS or phrase.meaning.cue in _JOINS for phrase in phrases
    )


def _is_clause_end(phrases: list[Phrase], position: int) -> bool:
    """Return whether the phrase at `position` has no complement after it."""
    return position + 1 == len(phrases) or phrases[position + 1].meaning.cue != ""


def _is_impersonal(phrases: list[Phrase], position: int) -> bool:
    """Return whether a trailing cue precedes its object: "we have not identified papillae"."""
    if phrases[position].text not in ("not", "has", "have") or _is_clause_end(phrases, position):
        return False
    subject = [p.text for p in phrases[max(position - 2, 0) : position] if p.meaning.cue != "is"]
    return subject[-1] in _PRONOUNS if subject else position < 2


def _is_adjacent(phrases: list[Phrase], first: int, second: int) -> bool:
    return not any(phrase.meaning.cue in _JOINS for phrase in phrases[first:second])


def _is_answer(
    phrases: list[Phrase], position: int, direction: str, targets: Collection[int]
) -> bool:
    """Return whether the cue answers the preceding phrase, as in "grooves: no"."""
    before = phrases[position - 1].meaning.cue if position else "start"
    after = phrases[position + 1].meaning.cue if position + 1 < len(phrases) else ";"
    closes = after in (";", ",", ")", "(", "ends_scope")
    # "Grooves: no Papillae: yes", on one line
    closes |= before == ":" and any(
        p.meaning.cue == ":" for p in phrases[position + 2 : position + 4]
    )
    if direction == "next":
        return closes and (before in (":", "is") or position - 1 in targets)
    leads = after == "" and any(target in targets for target in range(position + 1, position + 4))
    return before != "start" and not leads and (closes or before not in _JOINS)


def _list_forward_scope(
    phrases: list[Phrase], position: int, targets: Collection[int], whole_list: bool
) -> list[int]:
    """Return the targets that a leading cue governs."""
    verb = _find_negated_verb(phrases, position)
    if verb is None:
        return list(_iter_forward_scope(phrases, position, position + 1, targets, whole_list))
    return list(_iter_forward_scope(phrases, position, verb + 1, targets, whole_list))


def _find_negated_verb(phrases: list[Phrase], position: int) -> int | None:
    """Return the index of "shows" in "no follicular cell shows grooves", which denies grooves."""
    if phrases[position].text not in ("no", "none", "neither"):
        return None
    is_subject = position == 0 or phrases[position - 1].meaning.cue in (*_STOPS, ":")
    for index in range(position + 2, min(position + _SHORT_SCOPE + 1, len(phrases))):
        phrase, subject = phrases[index], phrases[index - 1].meaning
        if subject.cue not in ("", "links"):
            break
        if phrase.meaning.cue == "shows":
            is_finite = phrase.text not in ("with", "there") and not phrase.text.endswith("ing")
            return index if subject.finding in _CARRIERS or (is_subject and is_finite) else None
    return None


def _iter_forward_scope(
    phrases: list[Phrase], position: int, start: int, targets: Collection[int], whole_list: bool
) -> Iterator[int]:
    stop = min(position + _MAX_SCOPE, len(phrases))
    stop = next((i for i in range(position + 1, stop) if phrases[i].meaning.cue in _STOPS), stop)
    if phrases[position].text == "non":  # a prefix
        stop = min(stop, position + 2)
    # "Not" and the like govern what stands close by. "No" governs a whole list.
    near = position + (
        _MAX_SCOPE if whole_list and phrases[position].text != "not" else _SHORT_SCOPE
    )
    if not whole_list and phrases[position].meaning.cue == "denies_either":  # an adjective
        near = position + 2
    last_or = max((i for i in range(position, stop) if phrases[i].meaning.cue == "or"), default=-1)
    has_target, in_examples, depth = False, False, 0
    for ahead in range(start, stop):
        meaning = phrases[ahead].meaning
        if ahead > near and not has_target and ahead > last_or + 1:
            return
        if _is_example_opener(phrases, ahead):
            if not _is_list_of_examples(phrases[ahead + 1 : stop]):
                return
            whole_list, in_examples, near = True, True, stop
            if meaning.cue != "(":
                continue
        depth += (meaning.cue == "(") - (meaning.cue == ")")
        if meaning.cue == ")" or (meaning.cue in ("is", "affirms") and depth == 0):
            in_examples = False
        if (
            depth < 0
            or (meaning.cue == ":" and ahead > position + 1)
            or (meaning.cue == "is" and not whole_list and ahead > position + 1)
        ):
            return
        if meaning.cue == "shows" and (has_target or phrases[ahead - 1].meaning.cue in _JOINS):
            return
        if meaning.cue == "affirms" and ahead > max(last_or, position + 1):
            return
        if meaning.cue in (",", "and"):
            # The sentence's verb after the last example does not make that a new statement.
            if in_examples and depth == 0 and _has_own_predicate(phrases, ahead, stop):
                return
            is_within_examples = in_examples and (depth > 0 or meaning.cue == ",")
            if is_within_examples and _is_list_of_examples(phrases[ahead + 1 : stop]):
                continue
            if not (whole_list and _is_list_continued(phrases, ahead, stop, last_or)):
                return
        if ahead in targets:
            has_target = True
            yield ahead


def _is_example_opener(phrases: list[Phrase], index: int) -> bool:
    """Return whether the phrase is "i.e." or the like, or punctuation that has that role."""
    cue = phrases[index].meaning.cue
    if cue not in (":", "("):
        return cue == "exemplifies"
    clause = phrases[max(index - 8, 0) : index]
    if any(phrase.meaning.cue in (":", ";") for phrase in clause):
        return False
    return any(phrase.text in _GENERAL_NOUNS or phrase.meaning.topic == "ptc" for phrase in clause)


def _has_own_predicate(phrases: list[Phrase], join: int, stop: int) -> bool:
    """Return whether a statement follows `join`: "and colloid is seen", "colloid is scant"."""
    following = [phrase.meaning for phrase in phrases[join + 1 : min(join + 6, stop)]]
    cues = [meaning.cue for meaning in following]
    if "is" not in cues:
        return False
    if cues[0] == "and":
        return "," not in cues[: cues.index("is")]
    return any(meaning.quantity for meaning in following[cues.index("is") :])


def _is_list_of_examples(phrases: list[Phrase]) -> bool:
    """Return False for a restatement, as in "no atypia, i.e. the cells lie in flat sheets"."""
    if not phrases:
        return False
    first = phrases[0]
    if first.text in ("the", "a", "only") or first.meaning.finding == "benign_follicular_cells":
        return False
    return first.meaning.quantity not in ("rare", "frequent")


def _is_list_continued(phrases: list[Phrase], join: int, stop: int, last_or: int) -> bool:
    """Return whether a negated list continues after `join`, unlike in "no X, rare grooves"."""
    end = next((i for i in range(join + 1, stop) if phrases[i].meaning.cue in _JOINS), stop)
    item = [phrase.meaning for phrase in phrases[join + 1 : end]]
    if item and item[0].quantity in ("rare", "frequent"):
        return False
    if join < last_or:
        return True
    rest = [phrase.meaning.cue for phrase in phrases[join + 1 : stop]]
    if (
        phrases[join].meaning.cue == ","
        and "is" not in rest
        and phrases[stop - 1].text == "present"
    ):
        return False  # "no X, Y and Z present"
    if phrases[join].meaning.cue == "and" and last_or >= 0:  # "no X or Y, and Z"
        return False
    is_statement = any(
        meaning.cue in ("is", "affirms", ":") or meaning.quantity for meaning in item
    )
    ends_one_denial = (
        phrases[join].meaning.cue == "and"
        and item
        and item[-1].cue == "affirms"
        and not item[0].quantity
        and phrases[join + 1].text not in ("a", "an")
    )
    return not is_statement or bool(
        ends_one_denial
        and not any(p.meaning.cue == "is" for p in phrases[max(join - _MAX_SCOPE, 0) : join])
    )


def _find_subject_end(phrases: list[Phrase], position: int) -> int:
    """Return the last index before a trailing cue, or before the clause in "X, which ..., is"."""
    comma = position - 2 if phrases[position - 1].meaning.cue == "is" else position - 1
    if comma > 0 and phrases[comma].meaning.cue == ",":
        for index in range(comma - 1, max(comma - _MAX_SCOPE, 0), -1):
            if phrases[index].text == ",":  # it may start a longer phrase, such as ", the"
                cues = [phrase.meaning.cue for phrase in phrases[index : index + 2]]
                return index - 1 if "ends_scope" in cues else position - 1
    return position - 1


def _iter_backward_scope(
    phrases: list[Phrase], position: int, targets: Collection[int]
) -> Iterator[int]:
    """Yield the targets in the subject of a trailing cue, such as "... are not seen"."""
    items: list[list[int]] = [[]]
    joins: list[str] = []
    bounded_by = ""
    has_verb = any(
        phrase.meaning.cue == "is" for phrase in phrases[max(position - 2, 0) : position]
    )
    for behind in range(_find_subject_end(phrases, position), max(position - _MAX_SCOPE, -1), -1):
        cue, own = phrases[behind].meaning.cue, len(items) == 1
        if cue == "ends_scope" and phrases[behind].text == "as":  # "as well as"
            cue = "and"
        answered = cue == "affirms" and behind and phrases[behind - 1].meaning.cue == ":"
        if answered or (cue.startswith("den") and items[0]):  # an earlier line of a checklist
            bounded_by = ";"
            break
        if cue in _STOPS or (
            not own and (cue in ("shows", "is", "affirms", ":") or cue.startswith("d"))
        ):
            bounded_by = cue
            break
        if cue == "exemplifies":
            continue
        # "Cells in microfollicles and colloid is absent": a singular verb has one subject.
        is_arrangement = phrases[behind].text == "in" and behind + 1 in targets
        if is_arrangement and joins == ["and"] and phrases[position - 1].text in ("is", "was"):
            bounded_by = "in"
            break
        if cue in _JOINS and not (own and position - behind <= 2 and not items[0] and cue != ","):
            items.append([])
            joins.append(cue)
        elif behind in targets:
            items[-1].append(behind)
        elif phrases[behind].meaning.quantity and not own:
            bounded_by = "quantity"
            break
    # In "show X and Y, and Z is absent", the list belongs to the first verb.
    if bounded_by in ("shows", ":"):
        keep = joins.index(",") + 1 if "," in joins else 1
        keep = len(items) if joins == ["or"] or (bounded_by, joins) == (":", ["and"]) else keep
    elif bounded_by and bounded_by not in _STOPS:
        keep = len(items) - 1
    else:
        keep = len(items)
    # "Sheets, papillae absent" denies one item, and so does "papillae, absent".
    if joins[:1] == [","] and not has_verb:
        keep = 2 if phrases[position - 1].meaning.cue == "," else 1
    for item in items[:keep]:
        yield from item
