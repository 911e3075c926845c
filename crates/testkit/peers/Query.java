import org.apache.spark.sql.SparkSession;

/** Runs the statements in its arguments with Hive's metastore and Hive's reader, and prints the last one's rows as JSON. */
void main(String[] statements) {
    // A stack trace of Spark's is so long that its end would not show the cause.
    Thread.currentThread().setUncaughtExceptionHandler((_, error) -> {
        Stream.iterate(error, Objects::nonNull, Throwable::getCause).forEach(IO::println);
        System.exit(1);
    });
    var spark = SparkSession.builder()
            .master("local[1]")
            .config("spark.ui.enabled", false)
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.sql.hive.convertMetastoreParquet", Boolean.getBoolean("native"))
            .enableHiveSupport()
            .getOrCreate();
    for (int at = 0; at < statements.length - 1; at++) {
        spark.sql(statements[at]);
    }
    spark.sql(statements[statements.length - 1]).toJSON().collectAsList().forEach(IO::println);
    System.exit(0);
}
