<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>semcache</groupId>
    <artifactId>semcache-parent</artifactId>
    <version>0.2.0</version>
  </parent>
  <artifactId>semcache-langchain4j</artifactId>
  <description>Caching decorators for LangChain4j chat models</description>

  <dependencies>
    <dependency>
      <groupId>semcache</groupId>
      <artifactId>semcache-core</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>dev.langchain4j</groupId>
      <artifactId>langchain4j-core</artifactId>
      <version>${langchain4j.version}</version>
    </dependency>
  </dependencies>
</project>
