from tools.settings_page import PAGE_PATH, render_settings_page


def test_reference_table_matches_schema():
    expected = render_settings_page()
    assert PAGE_PATH.read_text("utf-8") == expected, "run python -m tools.settings_page"
