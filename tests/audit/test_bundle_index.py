import pytest

from appliance.audit.bundle import BundleIntegrityError
from appliance.audit.bundle_index import read_bundle_reference
from appliance.audit.manifest import get_procedure_member
from appliance.journal.reading import read_records
from appliance.journal.store import get_procedure_path
from tests.support.journal_builder import build_two_day_journal, read_zip_members, write_zip


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return build_two_day_journal(tmp_path_factory.mktemp("state"))


def test_extracted_procedure_has_the_records_of_the_journal(builder, tmp_path):
    bundle = read_bundle_reference(builder.export_bundle(tmp_path / "a.zip", procedures=[3, 2]))
    assert bundle.procedure_numbers == [2, 3]
    expected_records = list(read_records(get_procedure_path(builder.directory, 2)))
    with bundle.extract_procedure(2) as path:
        assert list(read_records(path)) == expected_records
        assert path.stat().st_size == bundle.get_procedure_size(2)
    assert not path.exists()


def test_summary_bundle_has_no_procedure_files(builder, tmp_path):
    bundle = read_bundle_reference(builder.export_bundle(tmp_path / "a.zip", records=False))
    assert bundle.procedure_numbers == []
    with pytest.raises(BundleIntegrityError, match="not in the manifest"):
        bundle.copy_members({get_procedure_member(1): tmp_path / "copy"})


def test_member_replaced_by_a_valid_chain_is_not_extracted(builder, tmp_path):
    members = read_zip_members(builder.export_bundle(tmp_path / "a.zip"))
    members[get_procedure_member(1)] = members[get_procedure_member(2)]
    bundle = read_bundle_reference(write_zip(tmp_path / "edited.zip", members))
    with (
        pytest.raises(BundleIntegrityError, match=r"edited\.zip .*000001\.sqlite was edited"),
        bundle.extract_procedure(1),
    ):
        pass


def test_bundle_replaced_after_its_manifest_was_read_is_rejected(builder, tmp_path):
    bundle = read_bundle_reference(builder.export_bundle(tmp_path / "a.zip"))
    builder.export_bundle(tmp_path / "a.zip", procedures=[1])
    with pytest.raises(BundleIntegrityError, match="replaced"), bundle.extract_procedure(1):
        pass
