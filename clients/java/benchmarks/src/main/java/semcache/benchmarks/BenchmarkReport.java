package semcache.benchmarks;

import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;
import org.openjdk.jmh.util.ListStatistics;

import java.util.List;

/** Runs {@link HitBenchmark}, and separates its interleaved iterations by case. */
final class BenchmarkReport {
    private static final int WARMUP_ROUNDS = 10;
    private static final int MEASURED_ROUNDS = 150;
    private static final double CONFIDENCE = 0.99;

    private BenchmarkReport() {}

    static void main() throws RunnerException {
        List<String> cases = HitBenchmark.CASES;
        var options =
                new OptionsBuilder()
                        .include(HitBenchmark.class.getName())
                        .forks(2)
                        .verbosity(VerboseMode.SILENT)
                        .shouldFailOnError(true)
                        .warmupIterations(WARMUP_ROUNDS * cases.size())
                        .warmupTime(TimeValue.milliseconds(400))
                        .measurementIterations(MEASURED_ROUNDS * cases.size())
                        .measurementTime(TimeValue.milliseconds(20))
                        .build();
        for (RunResult run : new Runner(options).run()) {
            double[] scores =
                    run.getBenchmarkResults().stream()
                            .flatMap(fork -> fork.getIterationResults().stream())
                            .mapToDouble(iteration -> iteration.getPrimaryResult().getScore())
                            .toArray();
            IO.println(
                    run.getParams().getParam("pairCount")
                            + " scope pairs: mean, 99% confidence interval and median");
            for (int caseIndex = 0; caseIndex < cases.size(); caseIndex++) {
                var times = new ListStatistics();
                var overheads = new ListStatistics();
                for (int index = caseIndex; index < scores.length; index += cases.size()) {
                    times.addValue(scores[index]);
                    if (caseIndex > 0 && cases.get(caseIndex - 1).endsWith("bare")) {
                        overheads.addValue(100 * (scores[index] / scores[index - 1] - 1));
                    }
                }
                printRow(cases.get(caseIndex), times, "us");
                if (overheads.getN() > 0) {
                    printRow("  overhead", overheads, "%");
                }
            }
        }
    }

    private static void printRow(String label, ListStatistics values, String unit) {
        IO.println(
                "  %-14s %8.2f +- %5.2f %-2s %8.2f"
                        .formatted(
                                label,
                                values.getMean(),
                                values.getMeanErrorAt(CONFIDENCE),
                                unit,
                                values.getPercentile(50)));
    }
}
