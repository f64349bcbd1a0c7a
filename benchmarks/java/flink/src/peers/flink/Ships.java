package peers.flink;

import static peers.flink.Lift.LONG_AGO;
import static peers.flink.Lift.MINUTE;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.PriorityQueue;
import java.util.function.Predicate;

/** One site's rules about ships. */
final class Ships {
    private static final List<String> PLACES = List.of("downstream", "bottom", "middle", "top", "upstream");
    private static final int MIDDLE = 2;
    private static final int LAST = 4;
    private static final long TRIP = 120 * MINUTE;

    private final Lift.Matches matches;
    private final Map<String, Ship> ships = new HashMap<>();
    private final PriorityQueue<Timer> timers = new PriorityQueue<>(Comparator.comparingLong(Timer::due));
    /** The partial matches of `behind_another`: ships that have arrived, and those that another has then gone ahead of. */
    private final List<Arrival> outside = new ArrayList<>();
    private final List<Arrival> behind = new ArrayList<>();
    private long chamberTime;
    private long channelTime = LONG_AGO;
    private boolean called;

    private record Timer(long due, Runnable action) {}

    private record Arrival(Ship ship, long time) {}

    private static final class Ship {
        String name;
        final long[] reported = longAgo(PLACES.size());
        /** When the partial passage that has reached each step began. */
        final long[] up = longAgo(LAST);
        final long[] down = longAgo(LAST);
        long heard = LONG_AGO;
        long channelTime = LONG_AGO;
        long middleTime = LONG_AGO;
        int lifts;
        boolean arrived;
        boolean entered;
        boolean lifted;
        boolean overdue;
    }

    Ships(Lift.Matches matches, long began) {
        this.matches = matches;
        chamberTime = began - 1;
    }

    void fireBefore(long time) {
        while (!timers.isEmpty() && timers.peek().due < time) {
            timers.poll().action.run();
        }
    }

    void read(String name, String group, long time) {
        fireBefore(time);
        Ship ship = ships.computeIfAbsent(name, unused -> new Ship());
        ship.name = name;
        int place = PLACES.indexOf(group);
        if (time - ship.reported[place] >= 5 * MINUTE) {
            matches.add("ship_at", name + ", " + group, time, ship.reported[place] = time);
        }
        if (ship.heard == LONG_AGO) {
            awaitDeparture(ship, time);
        }
        ship.heard = time;
        pass(ship, "passage_up", ship.up, place, time);
        pass(ship, "passage_down", ship.down, LAST - place, time);
        if (place == 0 || place == LAST) {
            inChannel(ship, time);
        } else {
            inChamber(ship, place, time);
        }
    }

    /** One timer a ship, which is set again if the ship has been read meanwhile. */
    private void awaitDeparture(Ship ship, long heard) {
        timers.add(new Timer(heard + 10 * MINUTE, () -> {
            if (ship.heard > heard) {
                awaitDeparture(ship, ship.heard);
            } else {
                matches.add("ship_gone", ship.name, heard, heard + 10 * MINUTE);
                ship.arrived = ship.entered = ship.lifted = false;
                ship.heard = LONG_AGO;
            }
        }));
    }

    private void pass(Ship ship, String rule, long[] began, int step, long time) {
        if (step == 0) {
            began[0] = time;
        } else if (time - began[step - 1] <= TRIP) {
            if (step == LAST) {
                matches.add(rule, ship.name, began[step - 1], time);
            } else {
                began[step] = began[step - 1];
            }
            began[step - 1] = LONG_AGO;
        }
    }

    private void inChannel(Ship ship, long time) {
        called &= time - channelTime <= 10 * MINUTE;
        if (!called && time - chamberTime > 5 * MINUTE) {
            matches.add("ship_called", "", time, time);
            called = true;
        }
        channelTime = ship.channelTime = time;
        Arrival waiting = takeOldest(behind, arrival -> arrival.ship == ship, time);
        if (waiting != null) {
            matches.add("behind_another", "", waiting.time, time);
            matches.add("ship_waiting", ship.name, waiting.time, time);
        }
        if (!ship.arrived) {
            matches.add("ship_arrived", ship.name, time, time);
            ship.arrived = true;
            awaitLift(ship, time);
            if (waiting == null) {
                outside.add(new Arrival(ship, time));
            }
        }
    }

    private void awaitLift(Ship ship, long time) {
        int lifts = ship.lifts;
        timers.add(new Timer(time + TRIP, () -> {
            if (ship.lifts == lifts) {
                if (!ship.overdue) {
                    matches.add("ship_overdue", ship.name, time, time + TRIP);
                }
                ship.overdue = true;
                timers.add(new Timer(time + 720 * MINUTE, () -> ship.overdue &= ship.lifts != lifts));
            }
        }));
    }

    private void inChamber(Ship ship, int place, long time) {
        chamberTime = time;
        Arrival passed = takeOldest(outside, arrival -> arrival.ship != ship, time);
        if (passed != null) {
            behind.add(passed);
        }
        if (place == MIDDLE) {
            ship.middleTime = time;
            return;
        }
        if (!ship.entered && time - ship.channelTime <= 15 * MINUTE) {
            matches.add("ship_entered", ship.name, ship.channelTime, time);
            ship.entered = true;
            called = false;
            outside.removeIf(arrival -> arrival.ship == ship);
        }
        if (!ship.lifted && time - ship.middleTime <= 30 * MINUTE) {
            matches.add("ship_lifted", ship.name, ship.middleTime, time);
            ship.lifted = true;
            ship.overdue = false;
            ship.lifts++;
        }
        ship.channelTime = ship.middleTime = LONG_AGO;
    }

    private static Arrival takeOldest(List<Arrival> arrivals, Predicate<Arrival> fits, long now) {
        arrivals.removeIf(arrival -> now - arrival.time > TRIP);
        for (int i = 0; i < arrivals.size(); i++) {
            if (fits.test(arrivals.get(i))) {
                return arrivals.remove(i);
            }
        }
        return null;
    }

    private static long[] longAgo(int count) {
        long[] times = new long[count];
        Arrays.fill(times, LONG_AGO);
        return times;
    }
}
