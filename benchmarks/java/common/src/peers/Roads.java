package peers;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The cloned-plate rule. A plate's history is one array of longs: the count, then each sighting's time and camera
 * packed together. Sightings must come in time order.
 */
public final class Roads {
    private static final int CAMERA_BITS = 12;

    private final String[] cameras;
    private final Map<String, Integer> ids = new HashMap<>();
    /** By the later camera and then the earlier, so that one sighting reads one row. 0 where a pair is not judged. */
    private final long[][] minMicros;
    private long window;

    public interface Conflicts {
        void add(String firstCamera, long firstTime, String secondCamera, long secondTime);
    }

    /** Reads the matrix that the harness has worked out from the roads and the cameras' positions. */
    public Roads(Path limits) throws IOException {
        List<String> lines = Files.readAllLines(limits);
        cameras = lines.get(0).split(",");
        minMicros = new long[cameras.length][];
        for (int id = 0; id < cameras.length; id++) {
            ids.put(cameras[id], id);
            minMicros[id] = Arrays.stream(lines.get(id + 1).split(",")).mapToLong(Long::parseLong).toArray();
            window = Math.max(window, Arrays.stream(minMicros[id]).max().orElse(0));
        }
    }

    /** Compares a sighting with a history, which may be null, and returns the history with it: the same array if it fits. */
    public long[] see(long[] history, String cameraName, long time, Conflicts conflicts) {
        int camera = ids.get(cameraName);
        long packed = time << CAMERA_BITS | camera;
        if (history == null) {
            return new long[] {1, packed, 0, 0, 0, 0};
        }
        for (int i = (int) history[0]; i > 0 && history[i] >>> CAMERA_BITS == time; i--) {
            if (history[i] == packed) {
                return history;
            }
        }
        int kept = 0;
        for (int i = 1; i <= history[0]; i++) {
            long then = history[i] >>> CAMERA_BITS;
            int other = (int) (history[i] & (1 << CAMERA_BITS) - 1);
            if (time - then >= window) {
                continue;
            }
            history[++kept] = history[i];
            if (then == time && (minMicros[camera][other] > 0 || minMicros[other][camera] > 0)) {
                conflicts.add(cameras[Math.min(other, camera)], time, cameras[Math.max(other, camera)], time);
            } else if (time - then < minMicros[camera][other]) {
                conflicts.add(cameras[other], then, cameraName, time);
            }
        }
        if (++kept == history.length) {
            history = Arrays.copyOf(history, 2 * kept);
        }
        history[kept] = packed;
        history[0] = kept;
        return history;
    }
}
