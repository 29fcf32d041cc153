"""The tables of all the server's maps, and the edits that keep them consistent."""

from collections.abc import Mapping

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.geometry import from_vector, inverse
from mr_slam_descriptors.numerics.vectors import (
    Vector,
    bit_of,
    cholesky,
    column,
    count_bits,
    plus,
    rotate,
    scaled,
    solve_factored,
    store,
    unrotate,
    vector,
)
from mr_slam_descriptors.server.map import tables
from mr_slam_descriptors.server.map.tables import (
    DESCRIPTORS_PER_LANDMARK,
    KEYFRAMES,
    LANDMARKS,
    NONE,
    OBSERVATIONS,
    GrowingTable,
)

_ROWS = {
    "sessions": tables.SESSION,
    "keyframes": tables.KEYFRAME,
    "observations": tables.OBSERVATION,
    "landmarks": tables.LANDMARK,
    "loops": tables.LOOP,
    "merges": tables.MERGE,
    "place_codes": tables.PLACE_CODE,
}


class Atlas:
    """Every session, keyframe and landmark. A map is the sessions that have the same `map`."""

    def __init__(self, saved: Mapping[str, np.ndarray] | None = None) -> None:
        """Start empty, or from the `arrays` of an earlier atlas."""
        saved = saved or {name: np.zeros(0, row) for name, row in _ROWS.items()}
        self.sessions = GrowingTable(saved["sessions"])
        self.keyframes = GrowingTable(saved["keyframes"])
        self.observations = GrowingTable(saved["observations"])
        self.landmarks = GrowingTable(saved["landmarks"])
        self.loops = GrowingTable(saved["loops"])
        self.merges = GrowingTable(saved["merges"])
        self.place_codes = GrowingTable(saved["place_codes"])

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the rows of each table, by the table's name."""
        return {name: getattr(self, name).rows for name in _ROWS}

    def map_of(self, keyframes: np.ndarray | int) -> np.ndarray:
        """Return the id of each keyframe's map."""
        return self.sessions["map"][self.keyframes["session"][keyframes]]

    def keyframes_in(self, map_id: int) -> np.ndarray:
        return np.flatnonzero(self.sessions["map"][self.keyframes["session"]] == map_id)

    def T_imu_cam(self, sessions: np.ndarray | int) -> np.ndarray:
        """Return the extrinsics as bundle adjustment has refined them."""
        errors = from_vector(self.sessions["extrinsics_error"][sessions])
        return self.sessions["T_imu_cam"][sessions] @ errors

    def T_map_imu(self, session: int) -> np.ndarray:
        """Return the pose of a session's last keyframe."""
        row = self.sessions.rows[session]
        if row["reference"] == NONE:  # its map has no keyframe yet
            return row["T_reference_imu"].copy()
        return self.keyframes["T_map_imu"][row["reference"]] @ row["T_reference_imu"]

    def T_map_cam(self, keyframe: int) -> np.ndarray:
        """Return the pose of a map keyframe's camera."""
        return self.keyframes["T_map_imu"][keyframe] @ self.T_imu_cam(
            self.keyframes["session"][keyframe]
        )

    def move(self, keyframes: np.ndarray, T_new_old: np.ndarray) -> None:
        """Move keyframes by one motion, or each by its own. Their landmarks follow."""
        self.keyframes["T_map_imu"][keyframes] = T_new_old @ self.keyframes["T_map_imu"][keyframes]

    def T_a_b(self, a: np.ndarray | int, b: np.ndarray | int) -> np.ndarray:
        """Return the relative poses between keyframes, as the map has them now."""
        return inverse(self.keyframes["T_map_imu"][a]) @ self.keyframes["T_map_imu"][b]

    def observations_of(self, keyframe: int) -> np.ndarray:
        """Return a view of a keyframe's observations."""
        row = self.keyframes.rows[keyframe]
        first = row["first_observation"]
        return self.observations.rows[first : first + row["observations"]]

    def landmarks_of(self, keyframes: np.ndarray) -> np.ndarray:
        """Return the landmarks that the keyframes observe, in rising order."""
        return _observed(
            self.keyframes.rows, self.observations.rows, keyframes, len(self.landmarks)
        )

    def count_shared(self, keyframes: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        """Count how many of the landmarks each keyframe observes."""
        return _count_shared(
            self.keyframes.rows, self.observations.rows, keyframes, landmarks, len(self.landmarks)
        )

    def current(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the landmarks, with each that has been fused replaced by its survivor."""
        landmarks, fused_into = landmarks.copy(), self.landmarks["fused_into"]
        pending = np.flatnonzero(landmarks != NONE)
        while len(pending := pending[fused_into[landmarks[pending]] != NONE]):
            landmarks[pending] = fused_into[landmarks[pending]]
        return landmarks

    def positions(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the landmarks' positions (N, 3) in their maps."""
        T_map_anchor = self.keyframes["T_map_imu"][self.landmarks["anchor"][landmarks]]
        p_anchor = self.landmarks["position"][landmarks]
        return np.einsum("nij,nj->ni", T_map_anchor[:, :3, :3], p_anchor) + T_map_anchor[:, :3, 3]

    def place_landmarks(
        self, landmarks: np.ndarray, p_map: np.ndarray, information: np.ndarray
    ) -> None:
        """Set positions (N, 3) and their information (N, 3, 3), given in the map's frame."""
        _place(self.keyframes.rows, self.landmarks.rows, landmarks, p_map, information)

    def attach(self, observations: np.ndarray, landmarks: np.ndarray) -> None:
        """Attach observations to `landmarks`. Where that is NONE, a new landmark is made."""
        landmarks, new = landmarks.copy(), landmarks == NONE
        landmarks[new] = len(self.landmarks) + np.arange(new.sum())
        rows = self.landmarks.append(int(new.sum()))
        rows["first_observation"] = rows["fused_into"] = NONE
        sessions = self.keyframes["session"][self.observations["keyframe"][observations]]
        sessions, which = np.unique(sessions, return_inverse=True)
        _attach(
            self.keyframes.rows,
            self.observations.rows,
            self.landmarks.rows,
            observations,
            landmarks,
            self.T_imu_cam(sessions),
            which,
        )

    def fuse(self, some: np.ndarray, others: np.ndarray) -> None:
        """Fuse pairs of landmarks into the older of each, unless one keyframe sees both."""
        _fuse(self.keyframes.rows, self.observations.rows, self.landmarks.rows, some, others)


@kernel(KEYFRAMES, OBSERVATIONS, "i8[:]", "i8")
def _observed(
    keyframes: np.ndarray, observations: np.ndarray, chosen: np.ndarray, landmark_count: int
) -> np.ndarray:
    """Return the landmarks of the chosen keyframes. A bit set sorts them and drops repeats."""
    marks, count = np.zeros(landmark_count // 64 + 1, np.uint64), 0
    for k in chosen:
        for i in range(keyframes[k]["observations"]):
            landmark = observations[keyframes[k]["first_observation"] + i]["landmark"]
            marks[landmark >> 6] |= bit_of(landmark)
        count += keyframes[k]["observations"]
    landmarks, count = np.empty(count, np.int64), 0
    for index, word in enumerate(marks):
        while word:
            lower = word - np.uint64(1)  # `~word & lower` has the bits below the lowest set one
            landmarks[count] = 64 * index + count_bits(~word & lower)
            count = count + 1
            word &= lower
    return landmarks[:count]


@kernel(KEYFRAMES, OBSERVATIONS, "i8[:]", "i8[:]", "i8")
def _count_shared(
    keyframes: np.ndarray,
    observations: np.ndarray,
    chosen: np.ndarray,
    landmarks: np.ndarray,
    landmark_count: int,
) -> np.ndarray:
    marks = np.zeros(landmark_count // 64 + 1, np.uint64)
    counts = np.zeros(len(chosen), np.int64)
    for landmark in landmarks:
        marks[landmark >> 6] |= bit_of(landmark)
    for row, k in enumerate(chosen):
        for i in range(keyframes[k]["observations"]):
            landmark = observations[keyframes[k]["first_observation"] + i]["landmark"]
            if marks[landmark >> 6] & bit_of(landmark):
                counts[row] += 1
    return counts


@kernel(KEYFRAMES, LANDMARKS, "i8[:]", "f8[:, :]", "f8[:, :, :]")
def _place(
    keyframes: np.ndarray,
    landmarks: np.ndarray,
    chosen: np.ndarray,
    p_map: np.ndarray,
    information: np.ndarray,
) -> None:
    """Store positions and covariances in the frames of the landmarks' anchor keyframes."""
    factor, solved = np.empty((3, 3)), np.empty(3)
    for i, index in enumerate(chosen):
        landmark = landmarks[index]
        T_map_anchor = keyframes[landmark["anchor"]]["T_map_imu"]
        offset = plus(vector(p_map[i]), column(T_map_anchor, 3), -1.0)
        store(landmark["position"], unrotate(T_map_anchor, offset))
        for r in range(3):
            store(factor[r], vector(information[i, r]))
        cholesky(factor, 3)
        for r in range(3):
            store(solved, column(T_map_anchor, r))
            solve_factored(factor, solved, 3)
            store(landmark["covariance"][r], unrotate(T_map_anchor, vector(solved)))


@kernel_part
def _add_descriptor(landmark: np.void, descriptor: np.uint64, view: Vector) -> None:
    """Add a descriptor that the landmark lacks. If it is full, replace the most similar one."""
    count, slot, fewest_bits = landmark["descriptor_count"], 0, 65
    for i in range(count):
        bits = count_bits(landmark["descriptors"][i] ^ descriptor)
        if bits < fewest_bits:
            slot, fewest_bits = i, bits
    if fewest_bits > 0:
        if count < DESCRIPTORS_PER_LANDMARK:
            slot, landmark["descriptor_count"] = count, count + 1
        landmark["descriptors"][slot] = descriptor
        store(landmark["views"][slot], view)


@kernel(KEYFRAMES, OBSERVATIONS, LANDMARKS, "i8[:]", "i8[:]", "f8[:, :, :]", "i8[:]")
def _attach(
    keyframes: np.ndarray,
    observations: np.ndarray,
    landmarks: np.ndarray,
    chosen: np.ndarray,
    targets: np.ndarray,
    extrinsics: np.ndarray,
    which_extrinsics: np.ndarray,
) -> None:
    """Link each observation to its landmark. The first one anchors and places the landmark."""
    for i, index in enumerate(chosen):
        row, landmark = observations[index], landmarks[targets[i]]
        T_imu_cam = extrinsics[which_extrinsics[i]]
        view_imu = scaled(rotate(T_imu_cam, vector(row["bearing"])), row["range_m"])
        if landmark["observations"] == 0:
            landmark["anchor"] = row["keyframe"]
            store(landmark["position"], plus(column(T_imu_cam, 3), view_imu, 1.0))
        view_map = rotate(keyframes[row["keyframe"]]["T_map_imu"], view_imu)
        view_anchor = unrotate(keyframes[landmark["anchor"]]["T_map_imu"], view_map)
        _add_descriptor(landmark, row["descriptor"], view_anchor)
        row["landmark"], row["next"] = targets[i], landmark["first_observation"]
        landmark["first_observation"] = index
        landmark["observations"] += 1


@kernel_part
def _seen_together(observations: np.ndarray, one: np.void, other: np.void) -> bool:
    """Tell whether some keyframe observes both landmarks."""
    i = one["first_observation"]
    while i != NONE:
        j = other["first_observation"]
        while j != NONE:
            if observations[i]["keyframe"] == observations[j]["keyframe"]:
                return True
            j = observations[j]["next"]
        i = observations[i]["next"]
    return False


@kernel(KEYFRAMES, OBSERVATIONS, LANDMARKS, "i8[:]", "i8[:]")
def _fuse(
    keyframes: np.ndarray,
    observations: np.ndarray,
    landmarks: np.ndarray,
    some: np.ndarray,
    others: np.ndarray,
) -> None:
    for pair in range(len(some)):
        older, newer = min(some[pair], others[pair]), max(some[pair], others[pair])
        kept, gone = landmarks[older], landmarks[newer]
        both_observed = kept["observations"] > 0 and gone["observations"] > 0
        if older == newer or not both_observed or _seen_together(observations, kept, gone):
            continue
        last = i = gone["first_observation"]
        while i != NONE:
            observations[i]["landmark"] = older
            last, i = i, observations[i]["next"]
        observations[last]["next"] = kept["first_observation"]
        kept["first_observation"] = gone["first_observation"]
        kept["observations"] += gone["observations"]
        kept["faded"], kept["expected"] = False, 0
        for slot in range(gone["descriptor_count"]):
            view_map = rotate(keyframes[gone["anchor"]]["T_map_imu"], vector(gone["views"][slot]))
            view_anchor = unrotate(keyframes[kept["anchor"]]["T_map_imu"], view_map)
            _add_descriptor(kept, gone["descriptors"][slot], view_anchor)
        gone["fused_into"] = older
        gone["observations"] = 0
        gone["first_observation"] = NONE
