// Prints what the C and C++ API say of the build, and how they refuse a bad question.
#include <cstdio>
#include <opyard/opyard.hpp>

int main() {
  printf("%s %s %d.%d.%d\n", opyard::version().c_str(), OPYARD_VERSION, OPYARD_VERSION_MAJOR,
         OPYARD_VERSION_MINOR, OPYARD_VERSION_PATCH);
  for (const std::string& format : opyard::formats()) printf("format %s\n", format.c_str());
  for (const std::string& platform : opyard::platforms()) {
    for (const std::string& name : opyard::operators()) {
      printf("%s %s", platform.c_str(), name.c_str());
      for (const int slot : opyard::slots(name, platform)) printf(" %d", slot);
      printf("\n");
    }
  }

  const auto ask = [](const char* name, const char* platform, uint32_t* slots) {
    const opyard_status status = opyard_slots(name, platform, slots);
    printf("%d %s\n", status, opyard_last_error());
  };
  const char* const first = opyard_operator_name(0);
  uint32_t slots = 7;
  ask("absent", "cpu", &slots);
  ask(first, "gpu", &slots);
  ask(nullptr, "cpu", &slots);
  ask(first, nullptr, &slots);
  ask(first, "cpu", nullptr);
  printf("untouched %u\n", slots);
  const opyard_status status = opyard_slots(first, "moore", &slots);
  printf("moore %d %u\n", status, slots);
}
