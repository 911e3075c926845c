<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>seiwal.peers</groupId>
  <artifactId>solr</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.apache.solr</groupId><artifactId>solr-core</artifactId><version>9.10.1</version></dependency>
    <!-- The release of Jetty that Solr's own client uses. -->
    <dependency><groupId>org.eclipse.jetty</groupId><artifactId>jetty-server</artifactId><version>10.0.26</version></dependency>
    <dependency><groupId>org.eclipse.jetty</groupId><artifactId>jetty-servlet</artifactId><version>10.0.26</version></dependency>
  </dependencies>
</project>
