"""The HTML report that compares the cleansing methods with readers."""

from appliance.cleansing.reader_comparison import ReaderComparison
from appliance.reports.cleansing_agreement_plots import (
    plot_frame_distributions,
    plot_reader_grades,
    plot_unacceptable_videos,
)
from appliance.reports.cleansing_tables import build_comparison_tables, build_video_table
from appliance.reports.templates import render_template


def render_agreement_report(comparison: ReaderComparison) -> str:
    """Return the HTML page for `comparison`."""
    average_table, *pairwise_tables, unacceptable_table = build_comparison_tables(comparison)
    distribution_plot_url = None
    if comparison.profile_name is not None:
        distribution_plot_url = plot_frame_distributions(comparison)
    unacceptable_plot_url = None
    if comparison.unacceptable_videos:
        unacceptable_plot_url = plot_unacceptable_videos(comparison)
    return render_template(
        "cleansing_agreement.html",
        notes=comparison.warnings,
        profile_name=comparison.profile_name,
        average_table=average_table,
        pairwise_tables=pairwise_tables,
        unacceptable_table=unacceptable_table,
        video_table=build_video_table("All videos", comparison, comparison.videos),
        reader_plot_url=plot_reader_grades(comparison),
        distribution_plot_url=distribution_plot_url,
        unacceptable_plot_url=unacceptable_plot_url,
    )
