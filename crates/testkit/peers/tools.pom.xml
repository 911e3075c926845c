<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>seiwal.peers</groupId>
  <artifactId>tools</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <!-- Earlier releases of Hadoop do not run on Java 25. This one needs a later commons-lang3. -->
  <dependencyManagement>
    <dependencies>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-common</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-auth</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-annotations</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-client</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs-client</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-core</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-common</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-jobclient</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-yarn-api</artifactId><version>3.4.3</version></dependency>
      <!-- Keeps it off the classpath, where it would hide the later release of the same classes. -->
      <dependency><groupId>org.apache.hadoop.thirdparty</groupId><artifactId>hadoop-shaded-protobuf_3_7</artifactId><version>1.1.1</version><scope>provided</scope></dependency>
      <dependency><groupId>org.apache.commons</groupId><artifactId>commons-lang3</artifactId><version>3.22.0</version></dependency>
    </dependencies>
  </dependencyManagement>
  <!-- HBase's gateways and tools. 2.6.1 is the newest version at which all of them resolve. -->
  <dependencies>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-client</artifactId><version>2.6.1-hadoop3</version></dependency>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-common</artifactId><version>2.6.1-hadoop3</version></dependency>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-server</artifactId><version>2.6.1-hadoop3</version></dependency>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-mapreduce</artifactId><version>2.6.1-hadoop3</version></dependency>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-testing-util</artifactId><version>2.6.1-hadoop3</version></dependency>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-mapreduce</artifactId><version>2.6.1-hadoop3</version><classifier>tests</classifier></dependency>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-it</artifactId><version>2.6.1-hadoop3</version><classifier>tests</classifier></dependency>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-thrift</artifactId><version>2.6.1</version></dependency>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-rest</artifactId><version>2.6.1</version></dependency>
    <!-- LoadTestTool sets log levels through Log4j 2. -->
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-core</artifactId><version>2.17.2</version></dependency>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency>
  </dependencies>
</project>
