"""The same records in every format that is read."""

import csv
import io
import json
from xml.sax.saxutils import escape

import openpyxl

RECORDS = [
    ("Moss growth on slate roofs", 2019, "Müller", "10.5555/moss_1", "31000001"),
    ("Tidal ponds, their snails & the weather", 2021, "Okoro", None, "31000002"),
    ("Moths of the old mill", 1999, "Quill", "10.5555/0006-3568(1999)56[801:motom]2.0.co;2", "31000003"),
]
ABSTRACT = "We counted, as doi:10.9999/other did (PMID: 999999)."


def each(form, doi_form, records=RECORDS, quote=str, abstract=ABSTRACT):
    return "".join(
        form.format(
            n=n, t=quote(t), y=y, a=a, d=doi_form.format(quote(d)) if d else "", p=p, x=quote(abstract)
        )
        for n, (t, y, a, d, p) in enumerate(records, 1)
    )


def rows(abstract=ABSTRACT):
    header = ["Authors", "Title", "Year", "Abstract", "DOI", "PubMed ID"]
    return [header, *([f"{a}, I.; Roe, R.", t, y, abstract, d, p] for t, y, a, d, p in RECORDS)]


def delimited(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def exports(x=ABSTRACT):
    """By format. `x` is the abstract, which the databases that write flaws do not escape."""

    def text(form, doi_form, quote=str):
        return each(form, doi_form, quote=quote, abstract=x)

    return {
        "ris": text(
            "TY  - JOUR\nAU  - {a}, I.\nTI  - {t}\nAB  - {x}\nPY  - {y}\n{d}PM  - {p}\nER  - \n\n",
            "DO  - {}\n",
        ),
        "ris without TY": text(
            "TI  - {t}\nA1  - {a}\nY1  - {y}//\nN2  - {x}\n{d}AN  - MEDLINE:{p}\nER  - \n", "L3  - {}\n"
        ),
        "ovid": text(
            "<{n}>\nDB  - Ovid MEDLINE(R)\nUI  - {p}\nAU  - {a}\nTI  - {t}\nAB  - {x}\n{d}YR  - {y}\n\n",
            "DO  - {}\n",
        ),
        "pubmed": text(
            "PMID- {p}\nDP  - {y} Mar\nTI  - {t}\nAB  - {x}\nFAU - {a}, Ilse\n{d}\n", "AID - {} [doi]\n"
        ),
        "wos": text("PT J\nAU {a}, I\n   Roe, R\nTI {t}\nAB {x}\nPY {y}\n{d}PM {p}\nER\n\n", "DI {}\n"),
        "enw": text(
            "%0 Journal Article\n%A {a}, I.\n%T {t}\n%X {x}\n%D {y}\n{d}%M {p}\n%W NLM\n\n", "%R {}\n"
        ),
        "refworks": text("RT Journal Article\nA1 {a},I.\nT1 {t}\nAB {x}\nYR {y}\n{d}PMID {p}\n\n", "DO {}\n"),
        "cochrane": text(
            "Record #{n} of 3\nID: CN-0{n}\nAU: {a}\nTI: {t}\nAB: {x}\nYR: {y}\nPM: PUBMED {p}\n{d}\n",
            "DOI: {}\n",
        ),
        "bibtex": text(
            "@article{{k{n},\n author = {{{a}, I. and Roe, R.}},\n title = {{{t}}},\n abstract = {{{x}}},\n"
            " year = {y},\n{d} pmid = {{{p}}}\n}}\n\n",
            " doi = {{{}}},\n",
        ),
        "endnote xml": "<xml><records>"
        + text(
            "<record><contributors><authors><author>{a}, I.</author></authors></contributors><titles><title>"
            "<style>{t}</style></title></titles><dates><year>{y}</year></dates><abstract>{x}</abstract>{d}"
            "<accession-num>{p}</accession-num><remote-database-name>Medline</remote-database-name></record>",
            "<electronic-resource-num>{}</electronic-resource-num>",
            escape,
        )
        + "</records></xml>",
        "pubmed xml": '<?xml version="1.0" ?>\n<!DOCTYPE PubmedArticleSet PUBLIC "-//NLM" "pubmed.dtd">\n'
        + "<PubmedArticleSet>\n"
        + text(
            "<PubmedArticle><MedlineCitation><PMID>{p}</PMID><Article><Journal><JournalIssue><PubDate><Year>{y}"
            "</Year><Month>03</Month></PubDate></JournalIssue></Journal><ArticleTitle>{t}</ArticleTitle><Abstract>"
            "{x}</Abstract><AuthorList><Author><LastName>{a}</LastName></Author></AuthorList></Article>"
            "</MedlineCitation><PubmedData><ArticleIdList>{d}</ArticleIdList><ReferenceList><ArticleIdList>"
            '<ArticleId IdType="doi">10.9999/cited</ArticleId></ArticleIdList></ReferenceList></PubmedData>'
            "</PubmedArticle>\n",
            '<ArticleId IdType="doi">{}</ArticleId>',
            escape,
        )
        + "</PubmedArticleSet>",
        "csl": json.dumps(
            [
                {
                    "title": t,
                    "issued": {"date-parts": [[y]]},
                    "author": [{"family": a}],
                    "DOI": d,
                    "PMID": p,
                    "abstract": x,
                }
                for t, y, a, d, p in RECORDS
            ],
            indent=1,
        ),
        "csv": delimited(rows(x)),
        "csv with bare quotes": delimited(rows()[:1]) + text('"{a}","{t}","{y}","{x}","{d}","{p}"\n', "{}"),
        "tsv": "AU\tTI\tAB\tPY\tDI\tPM\n" + text("{a}, I\t{t}\t{x}\t{y}\t{d}\t{p}\t\n", "{}"),
        "by field": text(
            '"TITLE","{t}"\n"AUTHORS","{a}","Roe"\n"YEAR","{y}"\n{d}"PMID","{p}"\n\n', '"DOI","{}"\n'
        ),
        "bibliography": text(
            "{n}. {a}, I., & Roe, R. ({y}). {t}. Roof Biology,\n12(3), 10-19.{d} PMID: {p}\n", " doi:{}."
        ),
    }
