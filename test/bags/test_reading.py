import shutil
import sqlite3

import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType, IndexType, Writer
from support.bags import START_NS, imu, joints, serialise, standard_messages, twist, write_bag
from support.joint_state import decode_joint_state

from policy_runner.bags.locate import find_bags
from policy_runner.bags.reader import Bag
from policy_runner.core.errors import InputError
from policy_runner.interfaces.messages import IMU, JOINT_STATE
from policy_runner.interfaces.topic_map import TopicMap, parse_topic_options


@pytest.fixture(scope="module")
def written(run):
    return serialise(standard_messages(run))


def read(path):
    with Bag(path) as bag:
        return list(bag.messages(topic.name for topic in bag.topics)), bag


def write_mcap(path, messages, **options):
    """By the reference library, which can do what rosbag2's presets do."""
    writer = Writer(str(path), **{"chunk_size": 4096, **options})
    writer.start("ros2")
    channels = {}
    for topic, kind, time, data in messages:
        if topic not in channels:
            channels[topic] = writer.register_channel(topic, "cdr", writer.register_schema(kind, "", b""))
        writer.add_message(channels[topic], time, data, time)
    writer.finish()
    return path


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        *(
            (storage, compression)
            for storage in ("mcap", "sqlite3")
            for compression in (None, "file", "message")
        ),
        ("mcap", "storage"),
        ("humble", None),
    ],
)
def test_every_kind_of_rosbag2_reads_the_same_as_a_folder_or_a_file(tmp_path, written, storage, compression):
    folder = write_bag(tmp_path / "a", written, storage, compression).rename(tmp_path / "a b#?%")
    (file,) = (path for path in folder.iterdir() if path.name != "metadata.yaml")
    for path in (folder, file, folder / "metadata.yaml"):
        messages, bag = read(path)
        assert messages == written and not bag.warnings
        assert (bag.start, bag.end) == (written[0][2], written[-1][2])
        assert {topic.count for topic in bag.topics} == {60} and len(bag.topics) == 5
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"compression": CompressionType.LZ4},
        {"use_chunking": False},
        {
            "index_types": IndexType.NONE,
            "use_statistics": False,
            "repeat_channels": False,
            "enable_crcs": False,
        },
    ],
)
def test_mcap_needs_no_chunks_index_or_summary(tmp_path, written, options):
    messages, bag = read(write_mcap(tmp_path / "a.mcap", written, **options))
    assert messages == written and not bag.warnings and sum(t.count for t in bag.topics) == len(written)


@pytest.mark.parametrize("compression", [None, "bz2", "lz4"])
def test_a_ros1_bag_comes_out_as_cdr(tmp_path, run, written, compression):
    messages, bag = read(write_bag(tmp_path / "a.bag", standard_messages(run), "ros1", compression))
    assert [message[:3] for message in messages] == [message[:3] for message in written] and not bag.warnings
    positions = [
        decode_joint_state(data).position for topic, _, _, data in messages if topic == "/joint_states"
    ]
    np.testing.assert_array_equal(positions, run["joint_pos"])


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_messages_come_in_time_order_however_they_were_written(tmp_path, storage):
    times = START_NS + np.random.default_rng(0).permutation(5000)
    written = [("/imu", IMU, int(time), b"\0\1\0\0") for time in times]
    path = (
        write_mcap(tmp_path / "a.mcap", written)
        if storage == "mcap"
        else write_bag(tmp_path / "a", written, storage)
    )
    assert read(path)[0] == sorted(written)


def test_a_split_bag_reads_as_one_and_a_lost_part_or_metadata_is_a_warning(tmp_path, written):
    for part in range(12):
        write_mcap(tmp_path / f"run_{part}.mcap", written[25 * part : 25 * part + 25])
    messages, bag = read(tmp_path)
    assert messages == written and "metadata.yaml is missing" in bag.warnings[0]
    names = [f"run_{part}.mcap" for part in range(13)]
    (tmp_path / "metadata.yaml").write_text(f"rosbag2_bagfile_information: {{relative_file_paths: {names}}}")
    assert "run_12.mcap is missing" in read(tmp_path)[1].warnings[0]
    (tmp_path / "run_12.mcap").touch()
    messages, bag = read(tmp_path)
    assert messages == written and "run_12.mcap: the file is empty" in bag.warnings[0]


@pytest.mark.parametrize("padding", [0, 5000], ids=["cut", "zero-filled"])
@pytest.mark.parametrize("kind", ["mcap", "chunks", "unchunked", "sqlite3", "ros1"])
def test_a_bag_cut_off_anywhere_gives_its_true_beginning_and_a_warning(tmp_path, run, written, kind, padding):
    if kind in ("chunks", "unchunked"):
        file = write_mcap(tmp_path / "a.mcap", written, use_chunking=kind == "chunks")
    elif kind == "ros1":
        file = write_bag(tmp_path / "a.bag", standard_messages(run), "ros1")
    else:
        file = next(
            write_bag(tmp_path / "a", written, kind).glob(f"a*.{'db3' if kind == 'sqlite3' else kind}")
        )
    whole, content = read(file)[0], file.read_bytes()
    for share in np.linspace(0.45, 0.8, 23):
        file.write_bytes(content[: int(len(content) * share)] + bytes(padding))
        messages, bag = read(file)
        assert len(messages) > (share - 0.35) * len(whole)
        assert messages == whole[: len(messages)]
        assert "read as far as it goes" in bag.warnings[0]


def test_a_compressed_file_cut_off_is_read_as_far_as_it_goes(tmp_path, written):
    many = [(topic, kind, time + k * 10**10, data) for k in range(8) for topic, kind, time, data in written]
    packed = zstandard.compress(
        write_mcap(tmp_path / "a", many, compression=CompressionType.NONE).read_bytes()
    )
    (tmp_path / "a.mcap.zstd").write_bytes(packed[:-200])
    messages, bag = read(tmp_path / "a.mcap.zstd")
    assert messages and messages == many[: len(messages)] and bag.warnings


def test_what_sqlite_left_in_its_log_is_read_and_the_files_stay_as_they_are(tmp_path, written):
    live = write_bag(tmp_path / "live", written[:100], "sqlite3")
    database = sqlite3.connect(next(live.glob("*.db3")))
    database.execute("PRAGMA journal_mode = WAL")
    ids = dict(database.execute("SELECT name, id FROM topics"))
    rows = [(ids[topic], time, data) for topic, _, time, data in written[100:]]
    database.executemany("INSERT INTO messages (topic_id, timestamp, data) VALUES (?, ?, ?)", rows)
    database.commit()
    lost_power = shutil.copytree(live, tmp_path / "copy")
    database.close()
    before = {file: file.read_bytes() for file in lost_power.iterdir()}
    assert read(lost_power)[0] == written
    assert before == {file: file.read_bytes() for file in lost_power.iterdir()}


def test_a_flipped_bit_ends_the_reading_instead_of_changing_a_number(tmp_path, written):
    file = write_mcap(tmp_path / "a.mcap", written, compression=CompressionType.NONE)
    content = bytearray(file.read_bytes())
    content[content.index(written[150][3]) + 60] ^= 1
    file.write_bytes(content)
    messages, bag = read(file)
    assert (
        100 < len(messages) <= 150 and messages == written[: len(messages)] and "checksum" in bag.warnings[0]
    )


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_random_damage_never_gives_a_traceback(tmp_path, run, storage):
    path = write_bag(tmp_path / "a.bag", standard_messages(run)[:40], storage)
    file = path if path.is_file() else max(path.iterdir(), key=lambda each: each.stat().st_size)
    content, rng, readable = np.frombuffer(file.read_bytes(), np.uint8), np.random.default_rng(0), 0
    for _ in range(60 if storage == "ros1" else 200):
        damaged = content.copy()
        damaged[rng.integers(0, len(content), 40)] = rng.integers(0, 256, 40)
        file.write_bytes(damaged.tobytes())
        try:
            read(file)
            readable += 1
        except InputError as error:
            assert file.name in str(error)
    assert readable or storage == "mcap"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such bag"),
        (b"", "empty"),
        (b"hello", "not an MCAP"),
        (b"\x89MCAP0\r\n\1", "no readable message"),
    ],
)
def test_what_is_no_bag_is_refused_by_name(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.mcap").write_bytes(content)
    with pytest.raises(InputError, match=f"a.mcap: .*{cause}"):
        Bag(tmp_path / "a.mcap")


def test_a_topic_that_lies_wholly_after_the_damage_is_empty_and_no_error(tmp_path, written):
    late = ("/label", IMU, written[-1][2] + 1, b"\0\1\0\0")
    file = write_mcap(tmp_path / "a.mcap", [*written, late], compression=CompressionType.NONE)
    content = bytearray(file.read_bytes())
    content[content.index(written[150][3]) + 60] ^= 1
    file.write_bytes(content)
    with Bag(file) as bag:
        assert list(bag.messages(["/label"])) == [] and "checksum" in bag.warnings[0]


@pytest.mark.parametrize("prefix", ["rosbag2", "walk_2"])
def test_parts_named_by_counter_prefix_and_time_are_one_bag(tmp_path, written, prefix):
    names = [f"{part}_{prefix}_2026_03_01-10_{10 + part}_{59 - part}.mcap" for part in range(12)]
    for part, name in enumerate(names):
        write_mcap(tmp_path / name, written[25 * part : 25 * part + 25])
    assert read(tmp_path)[0] == written and find_bags(tmp_path) == [tmp_path]
    other_run = write_mcap(tmp_path / f"0_{prefix}_2026_03_02-08_00_00.mcap", written[:5])
    with pytest.raises(InputError, match="holds 13 bags"):
        Bag(tmp_path)
    (tmp_path / "metadata.yaml").write_text(f"rosbag2_bagfile_information: {{relative_file_paths: {names}}}")
    for _ in range(2):
        messages, bag = read(tmp_path)
        assert messages == written and not bag.warnings
        other_run.unlink(missing_ok=True)


@pytest.mark.parametrize("summary", [True, False])
def test_a_damaged_first_chunk_is_refused_for_its_checksum(tmp_path, written, summary):
    file = write_mcap(tmp_path / "a.mcap", written, compression=CompressionType.NONE, use_statistics=summary)
    content = bytearray(file.read_bytes())
    content[content.index(written[1][3]) + 20] ^= 1
    file.write_bytes(content)
    with pytest.raises(InputError, match=r"a\.mcap: .*fails its checksum"):
        read(file)


def test_separate_bags_in_one_folder_are_never_merged(tmp_path, written):
    bags = [write_mcap(tmp_path / name, written) for name in ("monday.mcap", "tuesday.mcap")]
    assert find_bags(tmp_path) == bags
    with pytest.raises(InputError, match="holds 2 bags"):
        Bag(tmp_path)


def test_topics_are_found_by_name_then_by_type_and_never_by_a_guess(tmp_path):
    messages = [joints(name, START_NS, ["a"], [0]) for name in ("/robot/state", "/robot/joint_targets")]
    messages += [imu("/imu/data", START_NS), imu("/imu/raw", START_NS), twist("/teleop", START_NS, (0, 0, 0))]
    roles = {"joint_states": [JOINT_STATE], "imu": [IMU]}
    with Bag(write_bag(tmp_path / "a", messages)) as bag:
        found = TopicMap(bag.topics, bag.path, parse_topic_options(["imu:=imu/data"])).resolve(roles)
        assert [topic.name for topic in found.values()] == ["/robot/state", "/imu/data"]
        assert list(TopicMap(bag.topics, bag.path, {"imu": ""}).resolve(roles, optional=["imu"])) == [
            "joint_states"
        ]
        for chosen, cause in (
            ({}, "/imu/data and /imu/raw could each be imu.*holds: .*/teleop .geometry_msgs/msg/Twist, 1."),
            ({"imu": "/teleop"}, "/teleop is a geometry_msgs/msg/Twist, not"),
            ({"imu": "/nope"}, "/nope has no messages"),
            ({"imuu": "/imu/data"}, "Did you mean 'imu'"),
        ):
            with pytest.raises(InputError, match=cause):
                TopicMap(bag.topics, bag.path, chosen).resolve(roles)
