#include "erfa.h"
#include "erfam.h"
#include "support.h"

enum { FIXES = 12, EARTH = 3 };
static const double RADIUS = 6378137, FLATTENING = 1 / 298.257223563;

/* C libraries differ in the last bit of a sine, so angles are compared in units of 2^-16 radians. */
static uint32_t mix_angle(uint32_t hash, double angle) { return hash * 31 + (int32_t)(angle * 65536); }

/* A solar tracker: from a receiver's position and the time, to the sun's place in the sky. */
uint32_t run(uint32_t seed) {
    uint32_t hash = 0;
    for (int fix = 0; fix < FIXES; fix++) {
        double longitude = draw(&seed) / 11000.0 - 3, latitude = draw(&seed) / 30000.0 - 1, height = 120;
        double day = draw(&seed) / 7.0, position[3], orbit[2][3], ascension, declination, azimuth, elevation;
        if (eraGd2gce(RADIUS, FLATTENING, longitude, latitude, height, position)) return 0;
        if (eraGc2gde(RADIUS, FLATTENING, position, &longitude, &latitude, &height)) return 0;
        if (eraPlan94(ERFA_DJ00, day, EARTH, orbit)) return 0;
        eraC2s((double[]){-orbit[0][0], -orbit[0][1], -orbit[0][2]}, &ascension, &declination);
        eraHd2ae(eraGmst82(ERFA_DJ00, day) + longitude - ascension, declination, latitude, &azimuth, &elevation);
        hash = mix_angle(mix_angle(hash, azimuth), elevation);
    }
    return hash;
}
