<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>seiwal.peers</groupId>
  <artifactId>spark</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-sql_2.13</artifactId><version>4.3.0</version></dependency>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-hive_2.13</artifactId><version>4.3.0</version></dependency>
  </dependencies>
</project>
