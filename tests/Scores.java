import java.sql.*;

/** Prints what a BI tool would read. The driver prepares a statement on the server at its fifth use. */
class Scores {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            connection.setAutoCommit(false);
            connection.setReadOnly(true);
            PreparedStatement statement = connection.prepareStatement(arguments[1]);
            statement.getMetaData();
            for (int id = 1; id <= 8; id++) {
                statement.setInt(1, id);
                ResultSet rows = statement.executeQuery();
                while (rows.next()) System.out.println(rows.getDouble(1));
            }
        }
    }
}
