<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>seiwal.peers</groupId>
  <artifactId>hbase</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <!-- Brings ZooKeeper and the HDFS daemons. -->
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-server</artifactId><version>2.6.4-hadoop3</version></dependency>
    <!-- The HDFS daemons' web resources are published only in this jar. -->
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs</artifactId><version>3.4.2</version><classifier>tests</classifier></dependency>
    <dependency><groupId>org.xerial.snappy</groupId><artifactId>snappy-java</artifactId><version>1.1.10.4</version></dependency>
  </dependencies>
</project>
