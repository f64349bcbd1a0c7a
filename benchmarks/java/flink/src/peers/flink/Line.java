package peers.flink;

/** Chooses the points that stand for an unbroken stretch of one series. */
interface Line {
    void begin(long time, double value);

    void extend(long time, double value);

    void end();

    interface Points {
        void add(long time, double value);
    }

    /** Holds each value until a microsecond before the next. */
    final class Steps implements Line {
        private final Points points;
        private long storedTime;
        private long tipTime;
        private double held;

        Steps(Points points) {
            this.points = points;
        }

        @Override
        public void begin(long time, double value) {
            points.add(storedTime = tipTime = time, held = value);
        }

        @Override
        public void extend(long time, double value) {
            tipTime = time;
            if (value != held) {
                points.add(time - 1, held);
                begin(time, value);
            }
        }

        @Override
        public void end() {
            if (storedTime < tipTime) {
                points.add(tipTime, held);
            }
        }
    }
}
