import pytest
from evidence.bundles import BROKEN, CORRECT, bundle_of, demo, events_of, with_text

MARKUP = (
    "\x1b[2J\x00\u202e</pre></title><script>document.title='run'</script><img src=x.png>]]>&amp;"
    ' "quoted" ```\n# heading\n| cell | **bold** [link](page.html)'
    ' www.example.test <h1 id="verdict">'
)


@pytest.fixture(scope="session")
def failing(tmp_path_factory):
    return demo(tmp_path_factory, *BROKEN)


@pytest.fixture(scope="session")
def passing(tmp_path_factory):
    return demo(tmp_path_factory, *CORRECT)


@pytest.fixture(scope="session")
def marked_up(failing, tmp_path_factory):
    events = with_text(events_of(failing), MARKUP)
    return bundle_of(tmp_path_factory.mktemp("marked"), events, target_log=MARKUP)
