//! Estimates the true error at each logit from labels that are themselves sometimes wrong.
//!
//! A true error falls toward zero as the logit rises, and label noise does not. So the curve
//! `P(label is same) = noise + (1 - 2 noise) * sigmoid(slope * logit + intercept)` separates the two. The data rarely
//! determines the noise well, so the estimate averages the curves of all noise levels, weighted by their likelihood.

use super::logit::sigmoid;

/// The fractions of wrong labels that are considered. Any more disagreement counts as error.
const NOISE_LEVELS: [f32; 9] = [0.007, 0.012, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08];
/// Disagreement up to this level counts as error too: some hits are wrong at any logit, and they look the same.
const MAX_RESIDUAL_ERROR: f32 = 0.02;
/// The log of how much more probable the lowest noise level is than each other, before any label.
const CLEAN_LOG_PRIOR: f32 = 1.0;
/// The Gaussian priors of the curve. Regularization shrinks the model's logits, so the expected slope exceeds 1. Its
/// prior is narrow, because the labels of misses span too few logits to determine it.
const EXPECTED_SLOPE: f32 = 1.3;
const SLOPE_PRECISION: f32 = 150.0;
const INTERCEPT_PRECISION: f32 = 4.0;
const ITERATION_COUNT: usize = 5;

/// The labels whose predictions were near one logit.
#[derive(Clone, Copy, Default)]
pub struct LabelBin {
    pub logit: f32,
    pub total_weight: f32,
    pub wrong_weight: f32,
}

/// The most likely curve for one noise level.
#[derive(Clone, Copy)]
struct CurveFit {
    noise: f32,
    slope: f32,
    intercept: f32,
    /// A log likelihood while fitting, and then a posterior probability.
    weight: f32,
}

impl CurveFit {
    /// Maximizes the posterior by Fisher scoring.
    fn from_bins(bins: &[LabelBin], noise: f32) -> Self {
        let mut fit = Self { noise, slope: EXPECTED_SLOPE, intercept: 0.0, weight: 0.0 };
        for _ in 0..ITERATION_COUNT {
            let mut gradient =
                [SLOPE_PRECISION * (EXPECTED_SLOPE - fit.slope), -INTERCEPT_PRECISION * fit.intercept];
            let (mut slope_information, mut cross_information, mut intercept_information) =
                (SLOPE_PRECISION, 0.0, INTERCEPT_PRECISION);
            for bin in bins {
                let (error, wrong_probability) = fit.predict(bin.logit);
                let derivative = (1.0 - 2.0 * noise) * error * (1.0 - error);
                let scale = derivative / (wrong_probability * (1.0 - wrong_probability));
                let residual = scale * (bin.total_weight * wrong_probability - bin.wrong_weight);
                let information = scale * derivative * bin.total_weight;
                gradient = [gradient[0] + residual * bin.logit, gradient[1] + residual];
                slope_information += information * bin.logit * bin.logit;
                cross_information += information * bin.logit;
                intercept_information += information;
            }
            let determinant = slope_information * intercept_information - cross_information.powi(2);
            // The steps are limited, because a full one can overshoot when most labels are wrong.
            let get_step = |numerator: f32| (numerator / determinant).clamp(-1.0, 1.0);
            fit.slope += get_step(intercept_information * gradient[0] - cross_information * gradient[1]);
            fit.intercept += get_step(slope_information * gradient[1] - cross_information * gradient[0]);
        }
        let get_log_likelihood = |bin: &LabelBin| {
            let (_, wrong_probability) = fit.predict(bin.logit);
            bin.wrong_weight * libm::logf(wrong_probability)
                + (bin.total_weight - bin.wrong_weight) * libm::logf(1.0 - wrong_probability)
        };
        let penalty = SLOPE_PRECISION * (fit.slope - EXPECTED_SLOPE).powi(2)
            + INTERCEPT_PRECISION * fit.intercept.powi(2);
        let log_prior = f32::from(noise == NOISE_LEVELS[0]) * CLEAN_LOG_PRIOR - penalty / 2.0;
        Self { weight: log_prior + bins.iter().map(get_log_likelihood).sum::<f32>(), ..fit }
    }

    /// Returns the probabilities that a hit at `logit` is wrong, and that its label says so.
    fn predict(&self, logit: f32) -> (f32, f32) {
        let error = sigmoid(-(self.slope * logit + self.intercept)).clamp(1e-5, 1.0 - 1e-5);
        (error, self.noise + (1.0 - 2.0 * self.noise) * error)
    }
}

/// The posterior over the curves of all noise levels.
#[derive(Clone, Copy)]
pub struct ErrorCurve([CurveFit; NOISE_LEVELS.len()]);

impl ErrorCurve {
    pub fn from_bins(bins: &[LabelBin]) -> Self {
        let mut fits = NOISE_LEVELS.map(|noise| CurveFit::from_bins(bins, noise));
        let max_log_likelihood = fits.iter().map(|fit| fit.weight).fold(f32::MIN, f32::max);
        fits.iter_mut().for_each(|fit| fit.weight = libm::expf(fit.weight - max_log_likelihood));
        let total_weight: f32 = fits.iter().map(|fit| fit.weight).sum();
        Self(fits.map(|fit| CurveFit { weight: fit.weight / total_weight, ..fit }))
    }

    /// Returns the probability that a hit at `logit` is wrong.
    pub fn estimate_error(&self, logit: f32) -> f32 {
        let get_error = |fit: &CurveFit| {
            let (error, wrong_probability) = fit.predict(logit);
            if fit.noise <= MAX_RESIDUAL_ERROR { wrong_probability } else { error }
        };
        self.0.iter().map(|fit| fit.weight * get_error(fit)).sum()
    }

    /// Returns the fraction of labels that are wrong.
    pub fn estimate_noise(&self) -> f32 {
        self.0.iter().map(|fit| fit.weight * fit.noise).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit_expected_labels(noise: f32, slope: f32) -> ErrorCurve {
        let create_bin = |index| {
            let logit = index as f32 / 2.0;
            let wrong_probability = noise + (1.0 - 2.0 * noise) * sigmoid(-slope * logit);
            LabelBin { logit, total_weight: 1000.0, wrong_weight: 1000.0 * wrong_probability }
        };
        ErrorCurve::from_bins(&(1..14).map(create_bin).collect::<Vec<_>>())
    }

    #[test]
    fn curve_separates_noise_from_error() {
        for (noise, slope) in [(0.007, 1.3), (0.05, 1.2), (0.04, 1.5)] {
            let curve = fit_expected_labels(noise, slope);
            assert!((curve.estimate_noise() - noise).abs() < 0.005, "noise is {noise}");
            assert!((curve.estimate_error(2.0) - sigmoid(-2.0 * slope)).abs() < 0.012, "noise is {noise}");
        }
    }

    #[test]
    fn disagreement_above_highest_noise_level_counts_as_error() {
        assert!(fit_expected_labels(0.25, 1.0).estimate_error(4.0) > 0.1);
    }
}
