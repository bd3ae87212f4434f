const char* ei_classifier_inferencing_categories[] = { "idle", "wave", "updown", "circle" };
uint8_t ei_dsp_config_3_axes[] = { 0, 1, 2 };
ei_dsp_config_spectral_analysis_t ei_dsp_config_3 = {
    3, // block_id
    4, // implementation_version
    3, // axes
    1.0f, // scale_axes
    1, // input_decimation_ratio
    "none", // filter_type
    3.0f, // filter_cutoff
    6, // filter_order
    "FFT", // analysis_type
    16, // fft_length
    3, // spectral_peaks_count
    0.1f, // spectral_peaks_threshold
    "0.1, 0.5, 1.0, 2.0, 5.0", // spectral_power_edges
    true, // do_log
    true, // do_fft_overlap
    1, // wavelet_level
    "db4", // wavelet
    false, // extra_low_freq
};
ei_model_dsp_t ei_dsp_blocks[] = { { 3, 39, &extract_spectral_analysis_features, (void*)&ei_dsp_config_3, ei_dsp_config_3_axes, 3, 1, nullptr } };
const float ei_classifier_anom_scale[] = { 2.0336f, 1.3837f, 1.9217f };
const float ei_classifier_anom_mean[] = { 2.3027f, 1.3056f, 1.6007f };
const ei_classifier_anom_cluster_t ei_classifier_anom_clusters[] = {
    { ( float[3] ) { -1.1075f, -0.9092f, -0.8075f }, 0.0057 },
    { ( float[3] ) { 1.614f, -0.3482f, -0.405f }, 0.4812 },
    { ( float[3] ) { -0.7517f, -0.3887f, 1.3069f }, 0.3847 },
    { ( float[3] ) { 0.6688f, 1.9905f, -0.4314f }, 0.6274 },
    { ( float[3] ) { -1.1083f, -0.9058f, -0.8067f }, 0.0053 },
    { ( float[3] ) { 0.8932f, -0.3865f, -0.4325f }, 0.3666 },
    { ( float[3] ) { -0.7504f, -0.345f, 2.085f }, 0.4941 },
    { ( float[3] ) { 0.5491f, 1.2533f, -0.4468f }, 0.5913 },
};
const uint16_t anomaly_axes[] = { 0, 13, 26 };
const ei_learning_block_config_anomaly_kmeans_t kmeans = {
    .anom_axis = anomaly_axes, .anom_clusters = ei_classifier_anom_clusters,
    .anom_scale = ei_classifier_anom_scale, .anom_mean = ei_classifier_anom_mean,
};
const ei_impulse_t impulse_77_1 = {
    .raw_sample_count = 125,
    .raw_samples_per_frame = 3,
    .frequency = 62.5,
    .interval_ms = 16.0,
    .compiled = 1,
};
const ei_impulse_t ei_default_impulse = impulse_77_1;
