<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>seiwal.peers</groupId>
  <artifactId>hbase</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <!-- Earlier releases of Hadoop do not run on Java 25. -->
  <dependencyManagement>
    <dependencies>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-common</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-auth</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-annotations</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-client</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs-client</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-core</artifactId><version>3.4.3</version></dependency>
    </dependencies>
  </dependencyManagement>
  <dependencies>
    <!-- Brings ZooKeeper and the HDFS daemons. -->
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-server</artifactId><version>2.6.4-hadoop3</version></dependency>
    <!-- The HDFS daemons' web resources are published only in this jar. -->
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs</artifactId><version>3.4.3</version><classifier>tests</classifier></dependency>
    <dependency><groupId>org.xerial.snappy</groupId><artifactId>snappy-java</artifactId><version>1.1.10.4</version></dependency>
  </dependencies>
</project>
