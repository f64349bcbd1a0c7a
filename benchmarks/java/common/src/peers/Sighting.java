package peers;

import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;

public class Sighting extends JsonRecord {
    public String plate;
    public String camera;

    @Override
    protected void take(String field, JsonParser value) throws IOException {
        switch (field) {
            case "plate" -> plate = value.getText();
            case "camera" -> camera = value.getText();
            default -> value.skipChildren();
        }
    }
}
