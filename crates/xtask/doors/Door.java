/** One connection to a gateway. Rows go by their numbers in {@link Data}, and every read checks what it gets. */
interface Door {
    void get(String table, int row) throws Exception;

    void put(String table, int[] rows) throws Exception;

    void scan(String table, int first, int count) throws Exception;
}
