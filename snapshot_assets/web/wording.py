"""The page's own words for the library's options and commands."""

from collections.abc import Mapping

from snapshot_assets.core.remedies import Wording

LABELS = {
    "name": "Name of the review",
    "keypapers_files": "Files of your studies",
    "pasted": "Paste your studies",
    "exclude": "Files of screened records",
    "direction": "Which way to look",
    "from_year": "From year",
    "to_year": "To year",
    "types": "Kinds of work",
    "languages": "Languages",
    "other_languages": "Other languages",
    "exclude_retracted": "Leave out retracted works",
    "indirect": "Indirect works to add",
    "max_results": "Most citing works for one study",
    "decisions": "Files of decisions",
    "top": "How many, at most",
}
"""By the name of each field, which is that of the search's option where there is one."""
TYPES = {
    "article": "Journal articles",
    "review": "Reviews",
    "conference-paper": "Conference papers",
    "conference-abstract": "Conference abstracts",
    "preprint": "Preprints",
    "book": "Books",
    "book-chapter": "Book chapters",
    "dissertation": "Theses",
    "report": "Reports",
    "letter": "Letters",
    "editorial": "Editorials",
    "dataset": "Data sets",
}
LANGUAGES = {
    "en": "English",
    "ar": "Arabic",
    "zh": "Chinese",
    "nl": "Dutch",
    "fr": "French",
    "de": "German",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "pt": "Portuguese",
    "ru": "Russian",
    "es": "Spanish",
}
_OTHERS = {
    "keypapers": "your studies",
    "resume": "“Continue”",
    "overwrite": "“Continue”",
    "max_nodes": "this page's limit",
    "continue_from": "“Start the next iteration”",
}


class PageWording(Wording):
    """An option is its field's label. What the page has no field for is for whoever runs it."""

    def option(self, name: str, value: object = None) -> str:
        if name not in LABELS:
            return _OTHERS.get(name) or f"the server's “{name.replace('_', ' ')}” setting"
        shown = "" if value is None or isinstance(value, bool | list | tuple) else f" {value}"
        return f"“{LABELS[name]}”{shown}"

    def command(self, function: str, arguments: Mapping[str, object]) -> str:
        if function == "snowball":
            return "“Continue”"
        return "an update of the copy of OpenAlex (ask whoever runs this page)"


PAGE = PageWording()
