from datetime import date

from playwright.sync_api import expect
from support import MARKUP

from qtag.jobs.evaluate import evaluate_night
from qtag.jobs.report import write_report


def test_report_is_self_contained_and_browsable(page, live_job, finished_run):
    evaluate_night(live_job, date.today())
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"file://{write_report(live_job).report}")
    assert len(requests) == 1
    expect(page.locator(".cards")).to_contain_text(f"{finished_run.result.evaluate.metrics['f_rank']:.3f}")
    expect(page.locator("#change")).to_contain_text("first model")
    assert page.locator("figure svg").count() == 12
    page.fill("#search", "CAMERA")
    page.locator("#rows button").click()
    for text in ("Parents", f"{MARKUP} (attention", "Hits", "Children"):
        expect(page.locator("#detail")).to_contain_text(text)
    page.locator("#detail button").first.click()
    expect(page.locator("#detail h3")).to_have_text(MARKUP)
