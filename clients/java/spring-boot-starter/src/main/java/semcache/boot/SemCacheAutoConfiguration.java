package semcache.boot;

import io.micrometer.core.instrument.MeterRegistry;

import org.springframework.ai.chat.client.ChatClientBuilderCustomizer;
import org.springframework.ai.embedding.EmbeddingModel;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBooleanProperty;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.env.Environment;

import semcache.CacheListener;
import semcache.CacheOptions;
import semcache.Embedder;
import semcache.SemCache;
import semcache.SemCacheClient;
import semcache.micrometer.MicrometerListener;
import semcache.springai.SemCacheAdvisor;
import semcache.springai.SpringEmbedders;

import java.util.List;
import java.util.Objects;
import java.util.Optional;

/**
 * Defines a {@link SemCacheClient}, a {@link SemCache} and a {@link SemCacheAdvisor}, unless the
 * application does, and adds the advisor to the auto-configured {@code ChatClient.Builder}.
 */
@AutoConfiguration
@ConditionalOnBooleanProperty(name = "semcache.enabled", matchIfMissing = true)
@EnableConfigurationProperties(SemCacheProperties.class)
public final class SemCacheAutoConfiguration {
    SemCacheAutoConfiguration() {}

    @Bean
    @ConditionalOnMissingBean
    SemCacheClient semCacheClient(SemCacheProperties properties, ApplicationContext context) {
        return new SemCacheClient(
                TransportFactory.createTransport(properties, context), properties.timeout());
    }

    @Bean
    @ConditionalOnMissingBean
    SemCache semCache(
            SemCacheClient client,
            SemCacheProperties properties,
            Environment environment,
            ObjectProvider<Embedder> embedders,
            ObjectProvider<EmbeddingModel> embeddingModels,
            ObjectProvider<CacheListener> listeners) {
        String name =
                Objects.requireNonNullElseGet(
                        properties.name(),
                        () ->
                                "semcache:"
                                        + environment.getProperty(
                                                "spring.application.name", "application"));
        SemCache.Builder builder =
                client.newCache(name)
                        .defaults(properties.buildCacheDefaults())
                        .embedTimeout(properties.embedTimeout())
                        .leaseWaitTimeout(properties.leaseWaitTimeout())
                        .localSize(properties.localSize())
                        .readFromReplicas(properties.readFromReplicas());
        Optional.ofNullable(properties.partitionBy()).ifPresent(builder::partitionBy);
        Optional.ofNullable(embedders.getIfAvailable())
                .or(() ->
                        Optional.ofNullable(embeddingModels.getIfAvailable())
                                .map(SpringEmbedders::from))
                .map(embedder ->
                        properties.embedderName() == null
                                ? embedder
                                : Embedder.named(properties.embedderName(), embedder))
                .ifPresentOrElse(
                        builder::embedder,
                        () ->
                                System.getLogger("semcache")
                                        .log(
                                                System.Logger.Level.WARNING,
                                                "there is no EmbeddingModel bean, so only identical questions hit"));
        listeners.ifAvailable(builder::listener);
        return builder.build();
    }

    @Bean
    @ConditionalOnMissingBean
    SemCacheAdvisor semCacheAdvisor(
            SemCache cache,
            SemCacheProperties properties,
            ObjectProvider<CacheOptionsProvider> providers) {
        CacheOptions defaults = properties.buildChatDefaults();
        List<CacheOptionsProvider> overrides = providers.orderedStream().toList();
        return new SemCacheAdvisor(
                cache,
                () ->
                        overrides.stream()
                                .map(CacheOptionsProvider::getOptions)
                                .reduce(defaults, CacheOptions::overrideWith));
    }

    @Bean
    ChatClientBuilderCustomizer semCacheChatClientCustomizer(SemCacheAdvisor advisor) {
        return builder -> builder.defaultAdvisors(advisor);
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(MeterRegistry.class)
    static class MetricsConfiguration {
        @Bean
        @ConditionalOnMissingBean
        CacheListener semCacheListener(ObjectProvider<MeterRegistry> registries) {
            MeterRegistry registry = registries.getIfUnique();
            return registry == null ? new CacheListener() {} : new MicrometerListener(registry);
        }
    }
}
