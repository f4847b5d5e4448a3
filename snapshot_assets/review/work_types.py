"""What reference managers call each type of work. The names that OpenAlex used until 2023 are here too."""

_NAMES = {
    # Zotero does not know UNPB, and takes GEN for a journal article.
    ("JOUR", "article"): (
        "article journal-article review letter editorial erratum retraction book-review data-paper "
        "software-paper peer-review paratext"
    ),
    ("CHAP", "incollection"): "book-chapter book-section book-part book-track",
    ("ENCYC", "incollection"): "reference-entry",
    ("CPAPER", "inproceedings"): "conference-paper conference-abstract proceedings-article",
    ("BOOK", "book"): "book monograph edited-book reference-book book-set",
    ("BOOK", "proceedings"): "proceedings",
    ("SER", "misc"): "book-series proceedings-series report-series standard-series",
    ("JFULL", "misc"): "journal journal-issue journal-volume",
    ("DATA", "misc"): "dataset supplementary-materials component",
    ("DBASE", "misc"): "database",
    ("THES", "phdthesis"): "dissertation",
    ("MANSCPT", "misc"): "preprint posted-content",
    ("RPRT", "techreport"): "report report-component",
    ("COMP", "misc"): "software",
    ("STAND", "misc"): "standard",
    ("GRNT", "misc"): "grant",
    ("ELEC", "misc"): "libguides",
    ("GEN", "misc"): "other",
}
RIS_TYPES = {name: ris for (ris, _), names in _NAMES.items() for name in names.split()}
BIBTEX_TYPES = {name: bibtex for (_, bibtex), names in _NAMES.items() for name in names.split()}
