<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>seiwal.peers</groupId>
  <artifactId>client</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <!-- Earlier releases of Hadoop do not run on Java 25. -->
  <dependencyManagement>
    <dependencies>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-common</artifactId><version>3.4.3</version></dependency>
      <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-auth</artifactId><version>3.4.3</version></dependency>
    </dependencies>
  </dependencyManagement>
  <dependencies>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-client</artifactId><version>2.6.4-hadoop3</version></dependency>
    <!-- For Hadoop's Lz4Codec. -->
    <dependency><groupId>at.yawk.lz4</groupId><artifactId>lz4-java</artifactId><version>1.14.1</version></dependency>
    <dependency><groupId>site.ycsb</groupId><artifactId>core</artifactId><version>0.17.0</version></dependency>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency>
  </dependencies>
</project>
