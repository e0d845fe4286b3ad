<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>semcache</groupId>
    <artifactId>semcache-parent</artifactId>
    <version>0.2.0</version>
  </parent>
  <artifactId>semcache-spring-ai</artifactId>
  <description>A caching advisor for Spring AI</description>

  <dependencies>
    <dependency>
      <groupId>semcache</groupId>
      <artifactId>semcache-core</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.springframework.ai</groupId>
      <artifactId>spring-ai-client-chat</artifactId>
    </dependency>
  </dependencies>
</project>
