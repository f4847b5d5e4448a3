"""What the tests of pages share. The fixtures `browser` and `page` are in `conftest.py`."""

from axe_playwright_python.sync_playwright import Axe

PHONE = {"width": 390, "height": 844}


def serious_faults(page):
    """What axe-core calls serious or critical on the page as it stands, as (rule, element)."""
    violations = Axe().run(page).response["violations"]
    return [
        (violation["id"], node["html"][:200])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]
