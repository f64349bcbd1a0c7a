package peers;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;
import java.io.IOException;
import java.time.LocalDate;

/** A record that fills itself from a streaming parser, so that fields it does not use are never built. */
public abstract class JsonRecord {
    public static final JsonFactory JSON = JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

    /** Microseconds since 1970. */
    public long time;

    protected abstract void take(String field, JsonParser value) throws IOException;

    /** Reads the parser's next object, or returns false at the end of its input. */
    public final boolean parse(JsonParser parser) throws IOException {
        if (parser.nextToken() == null) {
            return false;
        }
        for (String field; (field = parser.nextFieldName()) != null; ) {
            if (parser.nextToken() == JsonToken.VALUE_NULL) {
                continue;
            }
            if (field.equals("time")) {
                time = micros(parser.getTextCharacters(), parser.getTextOffset(), parser.getTextLength());
            } else {
                take(field, parser);
            }
        }
        return true;
    }

    /** Reads only the simulators' spelling, 2024-01-31T23:59:59.123456Z: java.time's parsers cost several times more. */
    private static long micros(char[] text, int at, int length) {
        long day = LocalDate.of(digits(text, at, 4), digits(text, at + 5, 2), digits(text, at + 8, 2)).toEpochDay();
        long second = 3600 * digits(text, at + 11, 2) + 60 * digits(text, at + 14, 2) + digits(text, at + 17, 2);
        long micros = (86_400 * day + second) * 1_000_000;
        for (int i = 20, unit = 100_000; i < length && text[at + i] != 'Z'; i++, unit /= 10) {
            micros += (long) unit * (text[at + i] - '0');
        }
        return micros;
    }

    private static int digits(char[] text, int at, int count) {
        int value = 0;
        for (int i = at; i < at + count; i++) {
            value = 10 * value + text[i] - '0';
        }
        return value;
    }
}
