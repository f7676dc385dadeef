"""`pixtrack check`."""

import pytest
from offline_helpers import BOX, get_cli_error, make_bag, read_csv, run_cli

from pixtrack_ros.cli.main import main


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    bag = make_bag(tmp_path_factory.mktemp("check") / "bag")
    main(["track", str(bag), "--box", BOX, "--target-width", "0.05", "-o", str(bag / "base.csv")])
    return bag / "base.csv"


def write_modified_copy(baseline, path, changes, frames=slice(None)):
    """Each `changes[frame][column]` is added to the cell if a number, or replaces it if text."""
    rows = read_csv(baseline)
    for frame, change in changes.items():
        for name, value in change.items():
            is_text = isinstance(value, str)
            rows[frame][name] = value if is_text else str(float(rows[frame][name]) + value)
    path.write_text("\n".join(map(",".join, [rows[0], *(row.values() for row in rows[frames])])))
    return path


def test_run_matches_its_baseline_and_takes_the_box_from_it(capfd, baseline):
    result = run_cli(capfd, "check", baseline.parent, baseline, "--target-width", 0.05)
    assert result.status == 0 and "passed: 12 frames" in result.out


def test_changed_setting_fails(capfd, baseline):
    for options, message in ((["--target-width", 0.06], "position is off"), ([], "pose in meters")):
        result = run_cli(capfd, "check", baseline.parent, baseline, *options)
        assert result.status == 1 and message in result.out


def test_simulated_bag_matches_its_ground_truth(capfd, tmp_path):
    pytest.importorskip("rosbags")
    bag = tmp_path / "bag"
    assert (
        run_cli(capfd, "simulate", "light", "-o", bag, "--frames", 12, "--size", "320x240").status
        == 0
    )
    assert run_cli(capfd, "check", bag, bag / "truth.csv").status == 0
    assert run_cli(capfd, "check", bag, bag / "truth.csv", "--preset", "tm").status == 1


def test_failure_names_first_and_worst_frame(capfd, baseline, tmp_path):
    run = write_modified_copy(
        baseline, tmp_path / "run.csv", {3: {"cx": 0.2}, 7: {"scale": 0.1}, 9: {"cy": 1}}
    )
    status, out, _ = run_cli(capfd, "check", run, baseline)
    assert status == 1
    assert "first: frame 3: center is off by 0.2 px" in out and "worst: frame 7: scale" in out
    tolerances = ["--center-tolerance", 1.1, "--scale-tolerance", 0.2]
    assert run_cli(capfd, "check", run, baseline, *tolerances).status == 0


def test_misses_option_excuses_misses_but_not_false_positives(capfd, baseline, tmp_path):
    gaps = write_modified_copy(
        baseline, tmp_path / "gaps.csv", {3: {"state": "lost"}, 4: {"refined": "0"}}
    )
    assert run_cli(capfd, "check", gaps, baseline, "--misses", 1).status == 1
    assert run_cli(capfd, "check", gaps, baseline, "--misses", 2).status == 0
    assert run_cli(capfd, "check", baseline, gaps, "--misses", 9).status == 1


def test_different_frame_count_fails(capfd, baseline, tmp_path):
    short = write_modified_copy(baseline, tmp_path / "short.csv", {}, slice(10))
    assert "frame 10: the run has no" in run_cli(capfd, "check", short, baseline).out
    assert "frame 10: the baseline has no" in run_cli(capfd, "check", baseline, short).out


@pytest.mark.parametrize(
    ("visible", "error", "status"), [(1, 1, 1), (0.5, 1, 0), (0.5, 3, 1), (0, 0, 1)]
)
def test_ground_truth_tolerance_depends_on_visibility(
    capfd, baseline, tmp_path, visible, error, status
):
    change = {5: {"visible": str(visible), "cx": error}}
    truth = write_modified_copy(baseline.parent / "truth.csv", tmp_path / "truth.csv", change)
    assert run_cli(capfd, "check", baseline, truth).status == status


@pytest.mark.parametrize(
    "convert",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "Rig 3, after service\n\n" + text.upper().replace(",", "\t") + "\t\t\n",
        lambda text: "Pr\udcfcfstand\n" + text.replace("\n", "\n,,,\n\n"),
    ],
    ids=["BOM and CRLF", "decimal commas", "title, tabs, uppercase", "cp1252 and empty rows"],
)
def test_baseline_saved_by_a_spreadsheet_passes(capfd, baseline, tmp_path, convert):
    (tmp_path / "saved.csv").write_bytes(
        convert(baseline.read_text()).encode(errors="surrogateescape")
    )
    assert run_cli(capfd, "check", baseline, tmp_path / "saved.csv").status == 0


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text.replace("\n2,", "\nnan,").encode(), "line 4: frame must be a number"),
        (lambda text: text.replace("\n2,", "\n1,").encode(), "line 4: frame 1 appears twice"),
        (lambda text: text.replace("tracking", "ok").encode(), "line 2: state must be"),
        (lambda text: text.replace(",scale,", ",size,").encode(), "no column 'scale'"),
        (lambda text: text.replace(".", ",").encode(), "line 2: the row has"),
        (lambda text: text.splitlines()[0].encode(), "no rows"),
        (lambda text: text.encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_baseline_is_rejected(capfd, baseline, tmp_path, corrupt, message):
    (tmp_path / "bad.csv").write_bytes(corrupt(baseline.read_text()))
    assert message in get_cli_error(capfd, "check", baseline, tmp_path / "bad.csv")


@pytest.mark.parametrize("prefix", ["", "offset_"])
def test_tilt_is_compared_if_both_tables_have_it(capfd, baseline, tmp_path, prefix):
    def write_table(name, tilt_x, tilt_y):
        cells = {f"{prefix}tilt_x": tilt_x, f"{prefix}tilt_y": tilt_y}
        return write_modified_copy(baseline, tmp_path / name, dict.fromkeys(range(12), cells))

    expected, tilted = (
        write_table("expected.csv", "0.1", "0"),
        write_table("run.csv", "0.1", "0.002"),
    )
    result = run_cli(capfd, "check", tilted, expected)
    assert result.status == 1 and f"{prefix.replace('_', ' ')}tilt is off by 0.1146" in result.out
    assert run_cli(capfd, "check", tilted, expected, "--angle-tolerance", 0.12).status == 0
    unmeasured = write_table("unmeasured.csv", "", "")
    assert run_cli(capfd, "check", unmeasured, expected).status == 0
    assert run_cli(capfd, "check", expected, unmeasured).status == 0


def test_offset_and_aligned_are_compared(capfd, baseline, tmp_path):
    goal = ["--target-width", 0.05, "--set", "goal=108.8,103.6", "--set", "hold_time=0"]
    with_goal = tmp_path / "goal.csv"
    assert (
        run_cli(capfd, "track", baseline.parent, "--box", BOX, *goal, "-o", with_goal).status == 0
    )
    assert [row["aligned"] for row in read_csv(with_goal)] == 11 * ["0"] + ["1"]
    for table in (with_goal, baseline):
        assert run_cli(capfd, "check", baseline.parent, table, *goal).status == 0
    for options, message in [
        ([*goal[:3], "goal=109.8,103.6", *goal[4:]], "offset is off"),
        ([*goal[:-1], "hold_time=1"], "not aligned"),
        (
            [*goal, "--set", "tolerance_x=1", "--set", "tolerance_y=1"],
            "aligned, where the baseline is not",
        ),
        (goal[:2], "an offset that the run lacks"),
    ]:
        result = run_cli(capfd, "check", baseline.parent, with_goal, *options)
        assert result.status == 1 and message in result.out
