"""The declared columns of works, in the notation of `shapes.py` and the key order of OpenAlex's records."""

from typing import Any

_NAMED = {"id": "text", "display_name": "text"}
_INSTITUTION = {**_NAMED, "ror": "text", "country_code": "text", "type": "text", "lineage": ["text"]}
_TOPIC = {**_NAMED, "score": "float", "subfield": _NAMED, "field": _NAMED, "domain": _NAMED}
_SOURCE = {
    **_NAMED,
    "issn_l": "text",
    "issn": ["text"],
    "is_oa": "bool",
    "is_in_doaj": "bool",
    "is_core": "bool",
    "host_organization": "text",
    "host_organization_name": "text",
    "host_organization_lineage": ["text"],
    "host_organization_lineage_names": ["text"],
    "type": "text",
    "raw_type": "text",
}
_LOCATION = {
    "id": "text",
    "is_oa": "bool",
    "landing_page_url": "text",
    "pdf_url": "text",
    "source": _SOURCE,
    "license": "text",
    "license_id": "text",
    "version": "text",
    "is_accepted": "bool",
    "is_published": "bool",
    "raw_source_name": "text",
    "raw_type": "text",
    "provenance": "text",
    "doi": "text",
}
_AUTHORSHIP = {
    "author_position": "text",
    "author": {**_NAMED, "orcid": "text"},
    "institutions": [_INSTITUTION],
    "countries": ["text"],
    "is_corresponding": "bool",
    "raw_author_name": "text",
    "raw_affiliation_strings": ["text"],
    "raw_orcid": "text",
    "affiliations": [{"raw_affiliation_string": "text", "institution_ids": ["text"]}],
}

WORKS: dict[str, Any] = {
    "id": "text",
    "doi": "text",
    "title": "text",
    "display_name": "text",
    "publication_year": "int",
    "publication_date": "date",
    "ids": {"openalex": "text", "doi": "text", "mag": "text", "pmid": "text", "pmcid": "text"},
    "language": "text",
    "primary_location": _LOCATION,
    "type": "text",
    "indexed_in": ["text"],
    "open_access": {
        "is_oa": "bool",
        "oa_status": "text",
        "oa_url": "text",
        "any_repository_has_fulltext": "bool",
    },
    "authorships": [_AUTHORSHIP],
    "authors_count": "int",
    "institutions": [_INSTITUTION],
    "countries_distinct_count": "int",
    "institutions_distinct_count": "int",
    "corresponding_author_ids": ["text"],
    "corresponding_institution_ids": ["text"],
    "apc_list": {"value": "int", "currency": "text", "value_usd": "int"},
    "apc_paid": {"value": "float", "currency": "text", "value_usd": "float"},
    "fwci": "float",
    "has_fulltext": "bool",
    "cited_by_count": "int",
    "citation_normalized_percentile": {
        "value": "float",
        "is_in_top_1_percent": "bool",
        "is_in_top_10_percent": "bool",
    },
    "cited_by_percentile_year": {"min": "int", "max": "int"},
    "biblio": {"volume": "text", "issue": "text", "first_page": "text", "last_page": "text"},
    "is_retracted": "bool",
    "is_pulled": "bool",
    "is_paratext": "bool",
    "is_xpac": "bool",
    "primary_topic": _TOPIC,
    "topics": [_TOPIC],
    "keywords": [{**_NAMED, "score": "float"}],
    "concepts": [
        {"id": "text", "wikidata": "text", "display_name": "text", "level": "int", "score": "float"}
    ],
    "mesh": [
        {
            "descriptor_ui": "text",
            "descriptor_name": "text",
            "qualifier_ui": "text",
            "qualifier_name": "text",
            "is_major_topic": "bool",
        }
    ],
    "locations_count": "int",
    "locations": [_LOCATION],
    "best_oa_location": _LOCATION,
    "sustainable_development_goals": [{**_NAMED, "score": "float"}],
    "awards": [{**_NAMED, "funder_award_id": "text", "funder_id": "text", "funder_display_name": "text"}],
    "funders": [{**_NAMED, "ror": "text"}],
    "has_content": {"pdf": "bool", "grobid_xml": "bool"},
    "content_urls": {"pdf": "text", "grobid_xml": "text"},
    "referenced_works_count": "int",
    "referenced_works": ["text"],
    "related_works": ["text"],
    "abstract_inverted_index": "json",
    "counts_by_year": [{"year": "int", "cited_by_count": "int"}],
    "updated_date": "timestamp",
    "created_date": "timestamp",
    # Only the API gives these.
    "grants": [{"funder": "text", "funder_display_name": "text", "award_id": "text"}],
    "relevance_score": "float",
}
