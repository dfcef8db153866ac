"""What a column's name says about whether it is an id."""

import re

_ID_WORDS = {"id", "uuid", "guid", "identifier", "mrn", "rowid", "pid", "qid", "unnamed"}
_NUMBER_WORDS = {"no", "nr", "nbr", "num", "number", "code", "key", "idx", "barcode", "accession", "serial"}
# A study is meant to hold for new subjects, whereas a shop may well predict for the customers that it knows.
_SUBJECTS = {"patient", "subject", "subj", "participant", "volunteer", "person", "speaker", "animal", "donor"}
_PEOPLE = {*_SUBJECTS, "user", "customer"}
_ROW_WORDS = {"index", "row", "sample", "case", "record", "name", "#", *_PEOPLE}
# These often own several rows, but may also name a measurement or a category.
_OWNERS = {"pt", "pat", "sub", "individual", "student", "client", "player", "writer", "mouse", "rat"}
_JOINED_ID = re.compile(r"(?!\w*(valid|solid|acid|lipid|fluid|quid|humid|[bg]rid|covid|paid|oid)$)\w+id")


def _words(name: str) -> list[str]:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|#", name)] or [""]
    is_joined = words[0].endswith("id") and words[0][:-2] in _ROW_WORDS | _OWNERS
    return [words[0][:-2], "id"] if is_joined else words


def is_named_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint((_words(name)[0], _words(name)[-1]))


def ends_in_id(name: str) -> bool:
    """Whether the name is like ``PTID`` or ``hospitalid``, and not a common word such as ``lipid``."""
    return bool(_JOINED_ID.fullmatch(_words(name)[-1]))


def may_be_id(name: str) -> bool:
    """Whether the name could be an id's or a measurement's, so that the values must decide."""
    return _words(name)[-1] in _NUMBER_WORDS or set(_words(name)) <= _ROW_WORDS | _OWNERS or ends_in_id(name)


def names_people(name: str) -> bool:
    """Whether the name is like ``patient``, ``subject#`` or ``Customer no``."""
    return _words(name)[0] in _PEOPLE and set(_words(name)) <= _ROW_WORDS | _ID_WORDS | _NUMBER_WORDS


def is_plain_id(name: str) -> bool:
    return _words(name) == ["id"]


def names_subjects(name: str) -> bool:
    """Whether the name is plain ``id``, or that of a study's subjects."""
    return is_plain_id(name) or (names_people(name) and _words(name)[0] in _SUBJECTS)
